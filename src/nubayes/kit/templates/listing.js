// Each listing holds all its rows as JSON. They are read at the first search or scroll.
const ROWS_AT_A_TIME = 100;
// "ngc1068" finds "NGC 1068", and a typeset minus finds a hyphen.
const simplified = (text) => text.toLowerCase().replace(/[−–]/g, "-").replace(/[ _]/g, "");

for (const listing of document.querySelectorAll(".listing")) {
  const [search, count, box, body, json] = ["input", "output", ".scroll", "tbody", "script"].map(
    (selector) => listing.querySelector(selector),
  );
  const emptyRow = body.rows[0]?.cloneNode(true);
  let rows, keys, found;

  function showMore() {
    found ??= rows ??= JSON.parse(json.textContent);
    for (const cells of found.slice(body.rows.length, body.rows.length + ROWS_AT_A_TIME)) {
      const row = body.appendChild(emptyRow.cloneNode(true));
      cells.forEach((text, column) => (row.cells[column].textContent = text));
    }
  }

  search.addEventListener("input", () => {
    const wanted = simplified(search.value.trim());
    rows ??= JSON.parse(json.textContent);
    keys ??= rows.map((cells) => simplified(`\t${cells.join("\t")}\t`));
    // Rows with a cell that matches in full come first: "12" finds event 12 before event 112.
    const [whole, partial] = [[], []];
    keys.forEach((key, row) => {
      if (key.includes(wanted)) (wanted && key.includes(`\t${wanted}\t`) ? whole : partial).push(rows[row]);
    });
    found = whole.concat(partial);
    count.value = `${found.length.toLocaleString("en")} of ${rows.length.toLocaleString("en")} rows`;
    body.replaceChildren();
    box.scrollTop = 0;
    showMore();
  });
  box.addEventListener("scroll", () => {
    if (box.scrollTop + 2 * box.clientHeight > box.scrollHeight) showMore();
  });
}
