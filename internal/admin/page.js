// Swaps in a fresh copy of the page every two seconds, or says that nestd does not answer.
async function refresh() {
  try {
    const response = await fetch(location.pathname, {signal: AbortSignal.timeout(5000)});
    show(new DOMParser().parseFromString(await response.text(), "text/html"));
  } catch {
    showGone();
  }
  setTimeout(refresh, 2000);
}

// A part with selected text is left as it is, so that the text can be copied. The header is always replaced.
function show(fresh) {
  const main = document.querySelector("main"), selection = getSelection(), focused = document.activeElement.id;
  const selected = part => part && part.id !== "header" && !selection.isCollapsed && selection.containsNode(part, true);
  for (const open of document.querySelectorAll("details[open]")) {
    fresh.getElementById(open.id)?.setAttribute("open", "");
  }
  const parts = [...fresh.querySelector("main").children].map(part => {
    const shown = document.getElementById(part.id);
    return selected(shown) ? shown : part;
  });
  [...main.children].filter(part => !parts.includes(part)).forEach(part => part.remove());
  parts.forEach((part, i) => {
    if (main.children[i] !== part) main.insertBefore(part, main.children[i] ?? null);
  });
  document.getElementById(focused)?.focus({preventScroll: true});
  document.title = fresh.title;
  document.body.classList.remove("gone");
}

function showGone() {
  const state = document.getElementById("state");
  state.textContent = "not answering";
  state.className = "pill critical";
  document.title = "nestd: not answering";
  document.getElementById("gone").hidden = false;
  document.body.classList.add("gone");
}

setTimeout(refresh, 2000);
