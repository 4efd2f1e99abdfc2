// Grids of numbers too large for an element each. The inks are translucent, so one drawing suits both themes.

import { h } from "../core/dom.js";

const POSITIVE = [16, 156, 186];
const NEGATIVE = [224, 138, 30];
/** Browsers refuse much wider canvases. Past this, a pixel shows the strongest of its values. */
const MAX_WIDTH = 4096;

/**
 * @param {number[][]} rows strengths from -1 to 1
 * @param {string} label
 * @param {(row: number, column: number) => string} describe what the pointer is told
 * @param {(row: number) => void} [choose]
 */
export function pixels(rows, label, describe, choose) {
  const columns = rows[0].length;
  const [width, height] = [Math.min(columns, MAX_WIDTH), rows.length];
  const image = new ImageData(width, height);
  for (const [y, row] of rows.entries()) {
    for (const [column, value] of row.entries()) {
      const at = (y * width + Math.floor((column * width) / columns)) * 4;
      const alpha = Math.abs(value) * 255;
      if (alpha > image.data[at + 3]) image.data.set([...(value < 0 ? NEGATIVE : POSITIVE), alpha], at);
    }
  }
  /** @param {MouseEvent} event */
  const cell = ({ offsetX, offsetY }) => {
    /** @type {(share: number, size: number) => number} */
    const index = (share, size) => Math.max(0, Math.min(Math.floor(share * size), size - 1));
    return [index(offsetY / canvas.clientHeight, height), index(offsetX / canvas.clientWidth, columns)];
  };
  /** @type {HTMLCanvasElement} */
  const canvas = h("canvas", {
    class: "pixels",
    width,
    height,
    role: "img",
    "aria-label": label,
    onpointermove: (event) => {
      const [row, column] = cell(event);
      canvas.title = describe(row, column);
    },
    onclick: choose && ((event) => choose(cell(event)[0])),
  });
  canvas.getContext("2d")?.putImageData(image, 0, 0);
  return canvas;
}
