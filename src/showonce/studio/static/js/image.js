// An image pyramid, so that drawing costs the same at 20 megapixels as at one.
import { sendRequest } from "./api.js";

const MAX_TOP_LEVEL_PX = 2000;

export async function loadImage(name) {
  const response = await sendRequest("GET", "picture", { name });
  const [width, height] = response.headers.get("x-size").split("x").map(Number);
  const levels = [await createImageBitmap(await response.blob())];
  for (let last = levels[0]; Math.max(last.width, last.height) > MAX_TOP_LEVEL_PX; levels.push(last)) {
    const [resizeWidth, resizeHeight] = [Math.ceil(last.width / 2), Math.ceil(last.height / 2)];
    last = await createImageBitmap(last, { resizeWidth, resizeHeight, resizeQuality: "low" });
  }
  return {
    name,
    width,
    height,

    /** The context's transform is in this image's pixels, with (0, 0) the centre of the first. */
    draw(context) {
      const { a, b } = context.getTransform();
      const zoom = Math.hypot(a, b);
      context.imageSmoothingEnabled = zoom < 3;
      context.drawImage(
        levels.findLast((level) => level.width >= zoom * width) ?? levels[0],
        -0.5,
        -0.5,
        width,
        height,
      );
    },

    close() {
      for (const level of levels) level.close();
    },
  };
}
