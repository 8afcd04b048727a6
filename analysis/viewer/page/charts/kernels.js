// Inside GPU kernels: the roofline, and why warps stall.
import { colour, onResize, prepare, writeWithin } from "../canvas.js";
import { div, el, hideTip, notes, showTip, swatch } from "../dom.js";
import { NS_PER_S, brief, bytes, duration } from "../format.js";
import { functionLink, recordsOf } from "../table.js";

/** @typedef {import("../types.js").Table} Table */
/** @typedef {Record<string, any>} Kernel */

const HEIGHT = 400;
const MAX_WIDTH = 900;
const [LEFT, BOTTOM, TOP] = [70, 42, 12];
const GIGA = 1e9;
const MAX_NAMED = 8;
const NAME_WIDTH = 170;
const STALL_HUES = ["gpu", "mpi", "code", "copy", "openmp", "wait", "os"];
const MAX_KERNELS = 20;

/**
 * Whole decades around the values.
 * @param {number[]} values
 * @param {number} start
 * @param {number} end Pixels.
 */
function logAxis(values, start, end) {
  const low = Math.floor(Math.log10(Math.min(...values) / 1.5));
  const high = Math.ceil(Math.log10(Math.max(...values) * 1.5));
  const ticks = Array.from({ length: high - low + 1 }, (_, i) => Number(`1e${low + i}`));
  const at = (/** @type {number} */ value) =>
    start + ((end - start) * (Math.log10(value) - low)) / (high - low);
  return { ticks, at };
}

/** @typedef {ReturnType<typeof logAxis>} Axis */

/** @param {Kernel} kernel */
function hueOf(kernel) {
  return colour(kernel.precision === "FP64" ? "accent" : "wait");
}

/** @param {CanvasRenderingContext2D} ctx @param {Axis} x @param {Axis} y @param {number} width */
function drawAxes(ctx, x, y, width) {
  const label = (/** @type {number} */ tick) =>
    tick.toLocaleString("en-US", { maximumSignificantDigits: 1 });
  ctx.fillStyle = colour("line");
  for (const tick of x.ticks) ctx.fillRect(x.at(tick), TOP, 1, HEIGHT - BOTTOM - TOP);
  for (const tick of y.ticks) ctx.fillRect(LEFT, y.at(tick), width - LEFT, 1);
  ctx.fillStyle = colour("dim");
  ctx.textAlign = "right";
  for (const tick of y.ticks) ctx.fillText(label(tick), LEFT - 6, y.at(tick));
  ctx.textAlign = "center";
  for (const tick of x.ticks) ctx.fillText(label(tick), x.at(tick), HEIGHT - BOTTOM + 12);
  ctx.fillText(
    "Arithmetic intensity (FLOP per byte of device memory)",
    (LEFT + width) / 2,
    HEIGHT - 10,
  );
  ctx.save();
  ctx.rotate(-Math.PI / 2);
  ctx.fillText("GFLOP/s", -HEIGHT / 2, 8);
  ctx.restore();
  ctx.textAlign = "left";
}

/** @param {CanvasRenderingContext2D} ctx @param {Axis} x @param {Axis} y @param {Kernel} kernel */
function drawRoof(ctx, x, y, kernel) {
  const slope = kernel.peak_byte_rate / GIGA;
  const [first, last] = [Math.max(x.ticks[0], y.ticks[0] / slope), x.ticks[x.ticks.length - 1]];
  ctx.strokeStyle = hueOf(kernel);
  ctx.lineWidth = 2;
  ctx.beginPath();
  for (const intensity of [first, kernel.peak_gflops / slope, last]) {
    ctx.lineTo(x.at(intensity), y.at(Math.min(intensity * slope, kernel.peak_gflops)));
  }
  ctx.stroke();
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Kernel[]} kernels
 * @param {Kernel[]} roofs
 * @param {number} room
 */
function drawRoofline(canvas, kernels, roofs, room) {
  const ctx = prepare(canvas, room, HEIGHT);
  const width = room - LEFT / 2;
  const ridges = roofs.map((roof) => (roof.peak_gflops * GIGA) / roof.peak_byte_rate);
  const x = logAxis([...kernels.map((it) => it.flop_per_byte), ...ridges], LEFT, width);
  const y = logAxis(
    [...kernels.map((it) => it.gflops), ...roofs.map((it) => it.peak_gflops)],
    HEIGHT - BOTTOM,
    TOP,
  );
  drawAxes(ctx, x, y, width);
  for (const roof of roofs) drawRoof(ctx, x, y, roof);
  const longest = Math.max(...kernels.map((it) => it.total_s ?? 0)) || 1;
  const points = kernels.map((kernel) => {
    return {
      kernel,
      x: x.at(kernel.flop_per_byte),
      y: y.at(kernel.gflops),
      size: 4 + 7 * Math.sqrt(kernel.total_s / longest),
    };
  });
  points.forEach((point, i) => {
    ctx.fillStyle = hueOf(point.kernel);
    ctx.beginPath();
    if (point.kernel.precision === "FP64") ctx.arc(point.x, point.y, point.size, 0, 2 * Math.PI);
    else ctx.rect(point.x - point.size, point.y - point.size, 2 * point.size, 2 * point.size);
    ctx.fill();
    const isCrowded = points
      .slice(0, i)
      .some((it) => Math.abs(it.y - point.y) < 13 && Math.abs(it.x - point.x) < NAME_WIDTH);
    ctx.fillStyle = colour("text");
    if (i >= MAX_NAMED || isCrowded) return;
    const side = point.x + point.size + NAME_WIDTH < room ? 1 : -1;
    ctx.textAlign = side > 0 ? "left" : "right";
    writeWithin(ctx, point.kernel.name, point.x + side * (point.size + 4), point.y + 6, NAME_WIDTH);
  });
  canvas.onmousemove = (event) => {
    const kernel = points.find(
      (it) => Math.hypot(it.x - event.offsetX, it.y - event.offsetY) <= it.size + 2,
    )?.kernel;
    showTip(
      event,
      !kernel
        ? []
        : [
            `${kernel.name} (${kernel.precision})`,
            `${brief(kernel.gflops)} GFLOP/s at ${brief(kernel.flop_per_byte)} FLOP per byte`,
            ...(kernel.bound
              ? [`${brief(kernel.percent_of_roof)}% of the ${kernel.bound} roof`]
              : []),
            `${duration(kernel.total_s * NS_PER_S)} in all`,
          ],
    );
  };
}

/** @param {Table} table @param {AbortSignal} signal */
export function rooflineChart(table, signal) {
  const kernels = recordsOf(table).filter((it) => it.flop_per_byte > 0 && it.gflops > 0);
  if (!kernels.length) return null;
  const roofed = kernels.filter((it) => it.peak_gflops > 0 && it.peak_byte_rate > 0).reverse();
  const roofs = [...new Map(roofed.map((it) => [it.precision, it])).values()];
  const canvas = el("canvas", { onmouseleave: hideTip });
  const box = div("chart roofline", canvas);
  onResize(
    box,
    () => drawRoofline(canvas, kernels, roofs, Math.min(box.clientWidth, MAX_WIDTH)),
    signal,
  );
  const legend = roofs.map((roof) => {
    const peak = `peak ${brief(roof.peak_gflops)} GFLOP/s`;
    const label = `${roof.precision}: ${peak}, memory ${bytes(roof.peak_byte_rate)}/s`;
    return swatch(hueOf(roof), label, roof.precision === "FP64" ? "round" : "");
  });
  return div(
    "",
    div("tools", ...legend),
    box,
    notes(["A larger mark is a kernel with more time."]),
  );
}

/** @param {Table} table */
export function stallChart(table) {
  const stalls = recordsOf(table).filter((it) => it.percent > 0);
  const names = [...new Set(stalls.map((it) => it.name))].slice(0, MAX_KERNELS);
  if (!names.length) return null;
  /** @type {Map<string, number>} */
  const sums = new Map();
  for (const { reason, percent } of stalls) sums.set(reason, (sums.get(reason) ?? 0) + percent);
  const mainReasons = [...sums]
    .sort((a, b) => b[1] - a[1])
    .map(([reason]) => reason)
    .slice(0, STALL_HUES.length);
  const hue = (/** @type {string} */ reason) =>
    colour(STALL_HUES[mainReasons.indexOf(reason)] ?? "idle");
  const bars = names.flatMap((name) => {
    const parts = stalls
      .filter((it) => it.name === name)
      .map(({ reason, percent, meaning }) => {
        const part = el(
          "span",
          { onmouseleave: hideTip },
          percent >= 8 && `${reason} ${Math.round(percent)}%`,
        );
        part.onmousemove = (event) =>
          showTip(event, [`${reason}: ${brief(percent)}%`, meaning ?? ""]);
        Object.assign(part.style, { width: `${percent}%`, backgroundColor: hue(reason) });
        return part;
      });
    return [functionLink(name), div("stack", ...parts)];
  });
  const legend = [
    ...mainReasons.map((reason) => swatch(hue(reason), reason)),
    sums.size > mainReasons.length && swatch(colour("idle"), "others"),
  ];
  return div("", div("tools", ...legend), div("stalls", ...bars));
}
