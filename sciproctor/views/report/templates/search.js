"use strict";
const MOST_OPENED = 200; // matches; later chapters stay shut, and show their count
const MOST_MARKS_PER_ENTRY = 50;
const WAIT_MS = 150;

const [input, kind, count] = document.getElementById("search").children;
const chapters = [...document.querySelectorAll(".chapter")];
const marks = window.Highlight ? new Highlight() : new Set();
let pattern = null;
let timer;

function mark(chapter) {
  if (!pattern || !chapter.open) return;
  for (const text of chapter.querySelectorAll(".entry:not([hidden]) pre")) {
    for (const node of text.childNodes) {
      for (const match of [...node.data.matchAll(pattern)].slice(0, MOST_MARKS_PER_ENTRY)) {
        const ends = { startOffset: match.index, endOffset: match.index + match[0].length };
        marks.add(new StaticRange({ startContainer: node, endContainer: node, ...ends }));
      }
    }
  }
}

function search() {
  const words = input.value.trim();
  const filtering = words !== "" || kind.selectedIndex > 0;
  pattern = words ? new RegExp(words.replace(/[.*+?^${}()|[\]\\]/g, "\\$&"), "gi") : null;
  marks.clear();
  let total = 0;
  for (const chapter of chapters) {
    let found = 0;
    for (const entry of chapter.querySelectorAll(".entry")) {
      const fits = entry.matches(kind.value) && (!pattern || entry.lastChild.textContent.search(pattern) >= 0);
      if (entry.hidden === fits) entry.hidden = !fits;
      found += fits;
    }
    const wasOpen = chapter.open;
    chapter.hidden = !found;
    chapter.open = filtering && found > 0 && total < MOST_OPENED;
    chapter.querySelector("mark").textContent = filtering ? `${found} found` : "";
    if (wasOpen) mark(chapter); // the others are marked when they open
    total += found;
  }
  document.getElementById("transcript").classList.toggle("searching", words !== "");
  count.textContent = filtering ? `${total.toLocaleString("en")} found` : "";
}

CSS.highlights?.set("found", marks);
for (const chapter of chapters) chapter.addEventListener("toggle", () => mark(chapter));
input.parentElement.addEventListener("input", () => {
  clearTimeout(timer);
  timer = setTimeout(search, WAIT_MS);
});
input.parentElement.hidden = false;
