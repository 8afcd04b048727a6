// Functions by rank: who spends more time where.
import { addressOf } from "../address.js";
import { choice, div, fill, notes } from "../dom.js";
import { duration, groupName } from "../format.js";
import { gridElement, namedTicks, scaleElement } from "./grid.js";

const ROW_HEIGHT = 22;

/** @param {import("../types.js").Distribution} distribution @param {AbortSignal} signal */
export function distributionChart({ functions, groups }, signal) {
  if (!functions.length) return notes(["No time was recorded for these ranks in this span."]);
  const peaks = functions.map(({ times }) => times.reduce((a, b) => Math.max(a, b), 0));
  const [body, scale] = [div(""), div("")];
  const scales = choice(["One scale", "A scale for each function"], (own) => {
    const highest = Math.max(...peaks);
    fill(scale, scaleElement("0", own ? "the function's longest" : duration(highest)));
    fill(
      body,
      gridElement(
        {
          rows: functions.length,
          columns: groups.length,
          height: functions.length * ROW_HEIGHT,
          labelWidth: 290,
          share: (row, group) =>
            functions[row].times[group]
              ? functions[row].times[group] / (own ? peaks[row] : highest)
              : null,
          rowLabel: (row) => functions[row].name,
          ticks: namedTicks(groups.length, (group) => `rank ${groups[group][0]}`),
          rowNote: (row) => {
            const { mean, significant, waits } = functions[row];
            const remark = significant || waits ? "" : " (noise)";
            return `mean ${duration(mean)}, most ${duration(peaks[row])}${remark}`;
          },
          tip: (row, group) => [
            functions[row].name,
            `${groupName(groups[group])}: ${duration(functions[row].times[group])}`,
            `mean of all ranks: ${duration(functions[row].mean)}`,
          ],
          link: (row, group) =>
            addressOf("timeline", { rank: groups[group][0], search: functions[row].name }),
        },
        signal,
      ),
    );
  });
  const joined = groups.some(([first, last]) => first !== last);
  return div(
    "",
    div("tools", scales, scale),
    body,
    notes([
      "Times include callees, but not MPI. The most uneven functions come first.",
      ...(joined ? ["A column shows the slowest of neighbouring ranks."] : []),
    ]),
  );
}
