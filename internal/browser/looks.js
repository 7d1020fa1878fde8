// Lists the texts on the page that are cut off, lie over other text, or have a contrast below WCAG's 4.5.
function () {
  const canvas = document.createElement("canvas").getContext("2d", {willReadFrequently: true});
  // Paints CSS colours over each other, and gives the result's relative luminance.
  const luminance = colours => {
    for (const colour of ["white", ...colours]) {
      canvas.fillStyle = colour;
      canvas.fillRect(0, 0, 1, 1);
    }
    const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data]
      .map(v => v / 255).map(v => v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b;
  };
  const backgrounds = e => e ? [...backgrounds(e.parentElement), getComputedStyle(e).backgroundColor] : [];
  const overlap = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 2 &&
    Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 4;

  scrollTo(0, 0);
  const defects = [], boxes = [], texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const text = texts.currentNode.data.trim(), element = texts.currentNode.parentElement;
    if (!text || !element.checkVisibility()) continue;
    const behind = backgrounds(element);
    const levels = [luminance(behind), luminance([...behind, getComputedStyle(element).color])];
    if ((Math.max(...levels) + 0.05) / (Math.min(...levels) + 0.05) < 4.5) defects.push(`low contrast: ${text}`);
    const range = document.createRange();
    range.selectNode(texts.currentNode);
    for (const box of range.getClientRects()) {
      if (box.left < 0 || box.right > document.documentElement.clientWidth) defects.push(`cut off: ${text}`);
      const other = boxes.find(earlier => overlap(earlier.box, box));
      if (other) defects.push(`overlapping: ${other.text} and ${text}`);
      boxes.push({box, text});
    }
  }
  return [...new Set(defects)].slice(0, 20).join("\n");
}
