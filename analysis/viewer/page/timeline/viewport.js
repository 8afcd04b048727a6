// Which part of the run is on the screen.

export const LABEL_WIDTH = 176;
const MIN_EXTENT_NS = 100;

export class Viewport {
  /** @param {number} end Of the run. */
  constructor(end) {
    this.end = Math.max(end, MIN_EXTENT_NS);
    this.from = 0;
    this.to = this.end;
    /** Of the part that shows time, in pixels. */
    this.width = 1;
    this.height = 1;
    this.scrollTop = 0;
  }

  get extent() {
    return this.to - this.from;
  }

  /** Nanoseconds in a pixel. */
  get pixel() {
    return this.extent / this.width;
  }

  /** @param {number} time */
  x(time) {
    return LABEL_WIDTH + (time - this.from) / this.pixel;
  }

  /**
   * The same, but no further out than just off the screen.
   * @param {number} time
   */
  nearX(time) {
    return Math.min(Math.max(this.x(time), LABEL_WIDTH - 2), LABEL_WIDTH + this.width + 2);
  }

  /** @param {number} x */
  time(x) {
    return this.from + (x - LABEL_WIDTH) * this.pixel;
  }

  /**
   * Keeps within the run.
   * @param {number} from
   * @param {number} to
   */
  show(from, to) {
    const extent = Math.min(Math.max(to - from, MIN_EXTENT_NS), this.end);
    this.from = Math.min(Math.max((from + to - extent) / 2, 0), this.end - extent);
    this.to = this.from + extent;
  }

  /** @param {number} factor Above 1 zooms out. @param {number} anchor The time that stays put. */
  zoom(factor, anchor) {
    const allowed = Math.max(factor, MIN_EXTENT_NS / this.extent);
    this.show(anchor - (anchor - this.from) * allowed, anchor + (this.to - anchor) * allowed);
  }

  /** @param {number} pixels */
  pan(pixels) {
    this.show(this.from + pixels * this.pixel, this.to + pixels * this.pixel);
  }
}
