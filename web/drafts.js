// This chart shows the acceptance rate of speculative decoding, for each request that had drafted tokens.
import { byId, html, svg } from "./dom.js";
import { clock, count, percent, sum } from "./format.js";
import { patch } from "./patch.js";

/** @import { RequestRecord } from "./cache-types.js" */

/** @param {number} share */
const height = (share) => `${100 * (1 - share)}%`;

/** @param {number} share */
const gridLine = (share) => [
  svg("line", { class: "grid", x1: 0, x2: "100%", y1: height(share), y2: height(share) }),
  svg("text", { x: -8, y: height(share) }, percent(share, 1)),
];

/**
 * @param {RequestRecord[]} requests
 * @param {string} summary
 */
function chart(requests, summary) {
  // Points are spaced evenly, not by time, or one idle night would squeeze all the others together.
  const points = requests.map((request, index) => ({
    x: `${(100 * (index + 0.5)) / requests.length}%`,
    y: height(request.accepted / request.drafted),
    label: `#${request.id} at ${clock(request.time)}: ${count(request.accepted)} of ${count(request.drafted)}`,
  }));
  const lines = points.slice(1).map(({ x, y }, index) => {
    return svg("line", { x1: points[index].x, y1: points[index].y, x2: x, y2: y });
  });
  const radius = points.length > 40 ? 2 : 4;
  const dots = points.map(({ x, y, label }) => svg("circle", { cx: x, cy: y, r: radius }, svg("title", {}, label)));
  return svg("svg", { role: "img", "aria-label": summary }, [0, 0.5, 1].flatMap(gridLine), lines, dots);
}

/** @param {RequestRecord[]} requests */
export function showDrafts(requests) {
  const drafting = requests.filter(({ drafted }) => drafted > 0);
  byId("drafts-card").hidden = drafting.length === 0;
  if (drafting.length === 0) return;
  const [accepted, drafted] = [sum(drafting, "accepted"), sum(drafting, "drafted")];
  const summary = `${count(accepted)} of ${count(drafted)} drafted tokens were accepted (${percent(accepted, drafted)}).`;
  const times = [drafting[0], drafting[drafting.length - 1]].map(({ time }) => html("span", {}, clock(time)));
  patch(byId("drafts"), [
    chart(drafting, summary),
    html("div", { class: "times" }, times),
    html("p", { class: "note" }, `${summary} Each point is a request.`),
  ]);
}
