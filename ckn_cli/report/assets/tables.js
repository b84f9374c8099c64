// Sorts any table by a click on a heading. Numbers go from the largest and text from A; a second click turns the order.
"use strict";
{
  const alphabet = new Intl.Collator(undefined, { numeric: true });

  function sortBy(heading) {
    const body = heading.closest("table").tBodies[0];
    const rows = [...body.rows].map((row) => ({ row, text: row.cells[heading.cellIndex]?.textContent.trim() ?? "" }));
    const filled = rows.filter(({ text }) => !["", "-"].includes(text));
    const numeric = filled.every(({ text }) => !Number.isNaN(parseFloat(text)));
    const descending = heading.ariaSort ? heading.ariaSort === "ascending" : numeric;
    const compare = numeric ? (a, b) => parseFloat(a) - parseFloat(b) : alphabet.compare;
    filled.sort((a, b) => (descending ? -1 : 1) * compare(a.text, b.text));
    body.prepend(...filled.map(({ row }) => row));
    for (const other of heading.parentElement.cells) other.ariaSort = null;
    heading.ariaSort = descending ? "descending" : "ascending";
  }

  for (const button of document.querySelectorAll("thead button")) {
    button.parentElement.addEventListener("click", () => sortBy(button.parentElement));
  }
}
