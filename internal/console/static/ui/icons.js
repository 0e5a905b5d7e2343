// Line icons on a grid of 16.

const PATHS = {
  attach: "m13 7.5-5 5a3.2 3.2 0 0 1-4.5-4.5l5.2-5.2a2.1 2.1 0 0 1 3 3L6.6 10.9a1 1 0 0 1-1.5-1.5L9.5 5",
  bell: "M3 11.5h10c-1-1.2-1.2-2.5-1.2-5a3.8 3.8 0 0 0-7.6 0c0 2.5-.2 3.8-1.2 5zM6.5 14h3",
  chart: "M3.5 13V8.5M8 13V3m4.5 10V6.5",
  copy: "M5.5 5.5h8v8h-8zM10.5 3V2.5h-8v8H3",
  diff: "M8 2.5v7M4.5 6h7m-7 7h7",
  download: "M8 2.5v8M4.5 7 8 10.5 11.5 7M3 13.5h10",
  trash: "M2.5 4.5h11M6 4.5v-2h4v2m-6 0 .5 9h7l.5-9",
  undo: "M5.5 3 2.5 6l3 3m-3-3H10a3.5 3.5 0 0 1 0 7H7",
  alert: "M8 2 1.5 13.5h13zM8 6.5v3M8 11.5v.01",
  check: "m3 8.5 3.5 3.5L13 4.5",
  chevron: "m6 3.5 4.5 4.5L6 12.5",
  circle: "M8 2.5a5.5 5.5 0 1 0 0 11 5.5 5.5 0 0 0 0-11z",
  close: "m4 4 8 8m0-8-8 8",
  archive: "M2 3h12v3H2zm1 3v7h10V6M6.5 8.5h3",
  down: "M8 3v10M4 9l4 4 4-4",
  edit: "m10.5 2.5 3 3-8 8h-3v-3zM9 4l3 3",
  execute: "m3 4.5 3.5 3.5L3 11.5M8.5 12H13",
  file: "M3.5 2H9l3.5 3.5V14h-9zM9 2v3.5h3.5",
  directory: "M2 3.5h4L7.5 5H14v7.5H2z",
  leave: "M6.5 2.5H3v11h3.5M10.5 5l3 3-3 3m3-3H6.5",
  menu: "M2.5 4h11M2.5 8h11m-11 4h11",
  message: "M2.5 3h11v8H7l-3 2.5V11H2.5z",
  moon: "M13.5 9.5a5.7 5.7 0 1 1-7-7 4.9 4.9 0 0 0 7 7z",
  plus: "M8 3v10M3 8h10",
  pulse: "M1.5 8h3L6.5 3l3 10 2-5h3",
  search: "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9zm3.3 7.8 3.2 3.2",
  shield: "M8 1.8 3 3.5V8c0 3 2.2 5 5 6.2C10.8 13 13 11 13 8V3.5z",
  spinner: "M8 2.5A5.5 5.5 0 1 1 2.5 8",
  stop: "M4.5 4.5h7v7h-7z",
  think: "M6 14h4M6 11.5c0-2-2.2-2.5-2.2-5.3a4.2 4.2 0 0 1 8.4 0C12.2 9 10 9.5 10 11.5z",
  tool: "M8 2 2.5 5v6L8 14l5.5-3V5zM2.5 5 8 8l5.5-3M8 8v6",
  up: "M8 13V3M4 7l4-4 4 4",
};

/** @typedef {keyof typeof PATHS} IconName */

const SVG = "http://www.w3.org/2000/svg";

/** @param {IconName} name */
export function createIcon(name) {
  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("viewBox", "0 0 16 16");
  svg.setAttribute("class", `icon icon-${name}`);
  svg.setAttribute("aria-hidden", "true");
  svg.appendChild(document.createElementNS(SVG, "path")).setAttribute("d", PATHS[name]);
  return svg;
}
