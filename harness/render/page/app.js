// Puts the page together.

const isSurvey = outline.kind !== "triage" && outline.kind !== "fleet";
const results = resultsView();
const views = [
  (isSurvey || rows.length > 10) && filtersView(),
  isSurvey && outline.kind !== "bench" && matrixView(),
  outline.kind === "diff" && beforeAndAfterView(),
  results,
].filter(Boolean);

function show() {
  const chosen = choose();
  for (const view of views) view.show(chosen);
}

function filter(changes, reveal = false) {
  Object.assign(state, changes);
  writeState();
  show();
  if (reveal) results.reveal();
}

function showAddress() {
  readState();
  show();
}

const sectionsAt = (place) => outline.sections.filter((each) => each.place === place).map(sectionView);

refill(document.querySelector("main"),
  sectionsAt(undefined),
  isSurvey && outline.kind !== "watch" && causesView(),
  rows.length > 0 && views.map((view) => view.node),
  sectionsAt("last"),
  isRecord(outline.environment) && html("section", {}, folded("Environment", facts(outline.environment))));
showAddress();

addEventListener("hashchange", showAddress);
addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search && !event.target.matches("input, select") && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    search.focus();
  }
});
