// Opaque rectangles, written straight into pixels. A dense timeline has a hundred thousand of them,
// and a canvas takes some microseconds for each.

const STRIPE_PERIOD = 6;

/**
 * Pixels by colour, in the processor's byte order.
 * @type {Map<string, number>}
 */
const packed = new Map();

/** Kept from one drawing to the next, being megabytes. */
let image = new ImageData(1, 1);

/** @param {string} fill As #rrggbb. */
function pack(fill) {
  let value = packed.get(fill);
  if (value === undefined) {
    const channels = [1, 3, 5].map((at) => parseInt(fill.slice(at, at + 2), 16));
    value = new Int32Array(Uint8Array.of(...channels, 255).buffer)[0];
    packed.set(fill, value);
  }
  return value;
}

/** Takes CSS pixels, as a canvas does, and rounds edges to the screen's. One exists at a time. */
export class Raster {
  /** @param {CanvasRenderingContext2D} ctx @param {string} background */
  constructor(ctx, background) {
    this.ctx = ctx;
    this.scale = devicePixelRatio; /* which is slow to read */
    this.width = Math.max(ctx.canvas.width, 1);
    this.height = Math.max(ctx.canvas.height, 1);
    if (image.width !== this.width || image.height !== this.height)
      image = new ImageData(this.width, this.height);
    this.image = image;
    this.pixels = new Int32Array(image.data.buffer).fill(pack(background));
    this.fillStyle = background;
  }

  /** @param {number} place @param {number} limit */
  snap(place, limit) {
    return Math.min(Math.max(Math.round(place * this.scale), 0), limit) | 0;
  }

  /** @param {number} x @param {number} y @param {number} width @param {number} height */
  fillRect(x, y, width, height) {
    const { pixels, width: stride } = this;
    const value = pack(this.fillStyle);
    const left = this.snap(x, stride);
    const right = this.snap(x + width, stride);
    const end = this.snap(y + height, this.height) * stride;
    for (let row = this.snap(y, this.height) * stride; row < end; row += stride) {
      for (let at = row + left; at < row + right; at++) pixels[at] = value;
    }
  }

  /**
   * Fills only diagonal lines of it.
   * @param {number} x
   * @param {number} y
   * @param {number} width
   * @param {number} height
   */
  stripeRect(x, y, width, height) {
    const value = pack(this.fillStyle);
    const thickness = Math.max(Math.round(this.scale), 1);
    const [left, right] = [this.snap(x, this.width), this.snap(x + width, this.width)];
    const bottom = this.snap(y + height, this.height);
    for (let row = this.snap(y, this.height); row < bottom; row++) {
      for (let column = left; column < right; column++) {
        if ((row + column) % (STRIPE_PERIOD * thickness) < thickness)
          this.pixels[row * this.width + column] = value;
      }
    }
  }

  /** Replaces all that is on the canvas. */
  show() {
    this.ctx.putImageData(this.image, 0, 0);
  }
}
