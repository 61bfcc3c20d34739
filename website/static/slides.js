// Starts reveal.js, and shrinks the text of a slide until it fits.

const UNBREAKABLE = ".formula, p:has(math), .table-wrapper, figure:not(:has(img))";

// An upright phone gets upright slides, or their text would be too small to read.
function slideSize() {
  if (innerWidth >= innerHeight) return { width: 1280, height: 720 };
  return { width: 640, height: Math.round((640 * innerHeight) / innerWidth) };
}

function shrink(element, overflows) {
  element.style.fontSize = "";
  let size = parseFloat(getComputedStyle(element).fontSize);
  while (overflows() && size > 8) element.style.fontSize = `${--size}px`;
}

function fit() {
  const slide = Reveal.getCurrentSlide();
  const wide = [...slide.querySelectorAll(UNBREAKABLE)];
  for (const block of wide) block.style.fontSize = "";
  shrink(slide, () => slide.scrollHeight > slide.clientHeight);
  for (const block of wide) shrink(block, () => block.scrollWidth > block.clientWidth);
}

// Only one answer is open at a time, and a figure's comment waits for a key press.
document.querySelectorAll("details").forEach((fold) => (fold.name = "answer"));
document.querySelectorAll("figure ~ :not(aside)").forEach((it) => it.classList.add("fragment"));

Reveal.initialize({
  ...slideSize(),
  margin: 0.02,
  center: false,
  display: "flex",
  hash: true,
  slideNumber: "c/t",
  transition: "none",
  scrollActivationWidth: null,
  plugins: [RevealNotes],
}).then(() => {
  fit();
  Reveal.on("slidechanged", fit);
  document.addEventListener("toggle", fit, true);
  addEventListener("resize", () => {
    Reveal.configure(slideSize());
    fit();
  });
});
