/**
 * @typedef {object} Endpoint
 * @property {string} upstreamURL The provider's base URL.
 * @property {string} proxyURL The base URL of the credential proxy, on loopback.
 * @property {string} key The placeholder that the proxy accepts.
 */

/**
 * Qwen Code selects its fixes for a provider by the host of the base URL. This
 * gives it the provider's URL, and redirects the requests to the proxy where
 * the OpenAI and Anthropic SDKs build them. The environment keeps the proxy's
 * URL, for commands.
 * @param {import("./classes.mjs").InterceptClass} interceptClass
 * @param {Endpoint} endpoint
 */
export function routeModelThroughProxy(interceptClass, { upstreamURL, proxyURL, key }) {
  const prefix = new URL(upstreamURL).href.replace(/\/*$/, "/");
  const isRegistered = interceptClass("buildURL", (client) => {
    const buildURL = client.buildURL;
    client.buildURL = function (/** @type {unknown[]} */ ...args) {
      const url = buildURL.apply(this, args);
      const isProxied = (this.apiKey === key || this.authToken === key) && url.startsWith(prefix);
      return isProxied ? proxyURL.replace(/\/*$/, "/") + url.slice(prefix.length) : url;
    };
  });
  // Despite its name, the flag applies to every protocol.
  if (isRegistered && !process.argv.some((arg) => arg.startsWith("--openai-base-url"))) process.argv.push(`--openai-base-url=${upstreamURL}`);
}
