/** Parses the daemon's events from an SSE stream that arrives in arbitrary fragments. */
export class EventParser {
  #partial = "";

  /**
   * The daemon writes each event on one data line, which repeats the id and the type.
   * @param {string} text
   * @returns {wire.Event[]}
   */
  parseChunk(text) {
    const lines = text.split("\n");
    lines[0] = this.#partial + lines[0];
    this.#partial = lines.pop() ?? "";
    return lines.filter((line) => line.startsWith("data:")).map((line) => JSON.parse(line.slice("data:".length)));
  }
}
