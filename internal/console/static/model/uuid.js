/** Returns a UUID. A page served over plain HTTP has no crypto.randomUUID. */
export function generateUUID() {
  const getRandomDigit = () => crypto.getRandomValues(new Uint8Array(1))[0] % 16;
  return "xxxxxxxx-xxxx-4xxx-8xxx-xxxxxxxxxxxx".replaceAll("x", () => getRandomDigit().toString(16));
}
