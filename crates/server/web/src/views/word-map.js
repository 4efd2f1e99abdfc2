/** @import { WordMap } from "../core/types.js" */
import { h, svg } from "../core/dom.js";
import { fixed } from "../core/format.js";

/** How many lines above or below its point a label may go. */
const FARTHEST = 12;

/** @param {WordMap} answer */
export function wordMap({ words, vectors }) {
  /** @param {number} axis */
  const places = (axis) => {
    const values = vectors.map((vector) => vector[axis]);
    const [least, most] = [Math.min(...values), Math.max(...values)];
    return values.map((value) => (most > least ? (value - least) / (most - least) : 0.5));
  };
  const [xs, ys] = [places(0), places(1)];
  const points = words.map(({ text }, index) => {
    const title = vectors[index].map((value) => fixed(value, 3)).join(", ");
    return h("li", { "--x": xs[index], "--y": ys[index], title }, h("span", {}, text.trim()));
  });
  const leaders = svg("path");
  const list = h("ul", { "aria-label": "Words on the map" }, ...points);
  const map = h(
    "div",
    { class: "word-map", "--words": words.length },
    svg("svg", { "aria-hidden": "true" }, leaders),
    list,
  );
  new ResizeObserver(() => leaders.setAttribute("d", spreadLabels(map))).observe(map);
  return map;
}

/** Places by a point, nearest first: how many lines down, which side, and how many lines further out. */
const OFFSETS = Array.from({ length: 4 * FARTHEST + 1 }, (_, at) => at / 2 - FARTHEST)
  .flatMap((down) => [1, -1].flatMap((side) => [0, 1, 2, 4, 6, 9].map((out) => ({ down, side, out }))))
  .sort((a, b) => Math.hypot(a.down, a.out) - Math.hypot(b.down, b.out));

/**
 * Moves each label to the nearest place within the map where it covers nothing.
 * @param {HTMLElement} map
 * @returns {string} a path with a line to each label that is not beside its point
 */
function spreadLabels(map) {
  const frame = map.getBoundingClientRect();
  const points = [...map.querySelectorAll("li")].map((point) => point.getBoundingClientRect());
  const labels = [...map.querySelectorAll("span")];
  const sizes = labels.map((label) => label.getBoundingClientRect());
  const taken = [...points];
  /** @param {DOMRect} a */
  const isInside = (a) =>
    a.left >= frame.left && a.right <= frame.right && a.top >= frame.top && a.bottom <= frame.bottom;
  /** @param {DOMRect} a */
  const isFree = (a) =>
    taken.every((b) => a.left >= b.right || b.left >= a.right || a.top >= b.bottom || b.top >= a.bottom);
  const lines = labels.map((label, index) => {
    const [point, { width, height }] = [points[index], sizes[index]];
    const [x, y] = [point.x + point.width / 2, point.y + point.height / 2];
    const places = OFFSETS.map(({ down, side, out }) => {
      const edge = x + side * (point.width / 2 + out * height);
      return {
        box: new DOMRect(side > 0 ? edge : edge - width, y + (down - 0.5) * height, width, height),
        edge,
        isFar: Math.hypot(down, out) > 0.5,
      };
    }).filter(({ box }) => isInside(box));
    const place = places.find(({ box }) => isFree(box)) ?? places[0];
    if (!place) return "";
    taken.push(place.box);
    label.style.translate = `${place.box.x - point.x}px ${place.box.y - point.y}px`;
    return place.isFar
      ? `M${x - frame.x} ${y - frame.y}L${place.edge - frame.x} ${place.box.y + height / 2 - frame.y}`
      : "";
  });
  return lines.join("");
}
