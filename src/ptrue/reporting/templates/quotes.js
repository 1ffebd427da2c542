for (const element of document.querySelectorAll(".scripted")) element.hidden = false;

// In a notebook's frame, following a link would load the notebook's own address.
for (const link of document.querySelectorAll("a[href^='#']")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    document.querySelector(link.getAttribute("href")).scrollIntoView();
  });
}

if (document.getElementById("mistakes")) {
  const FIRST = 5;
  const MORE = 25;
  const [group, search, matches, more] = ["group", "search", "matches", "more"].map((id) =>
    document.getElementById(id),
  );
  const folded = (text) => text.normalize("NFKC").toLowerCase();
  const quotes = [...document.querySelectorAll(".quotes > li")].map((item) => ({
    item,
    groups: item.dataset.groups.trim().split(" "),
    text: folded([...item.querySelectorAll(".own")].map((part) => part.textContent).join("\n")),
  }));
  let room = FIRST;

  const list = (size) => {
    room = size;
    const words = folded(search.value).split(/\s+/);
    let found = 0;
    for (const { item, groups, text } of quotes) {
      const member = !group.value || groups.includes(group.value);
      const fits = member && words.every((word) => text.includes(word));
      item.hidden = !fits || ++found > room;
    }
    const total = found.toLocaleString("en");
    matches.textContent = found ? `Showing ${Math.min(found, room)} of ${total}.` : "None match.";
    more.hidden = found <= room;
  };

  for (const control of [group, search]) control.addEventListener("input", () => list(FIRST));
  more.addEventListener("click", () => list(room + MORE));
  for (const link of document.querySelectorAll("a[data-group]")) {
    link.addEventListener("click", () => {
      [group.value, search.value] = [link.dataset.group, ""];
      list(FIRST);
    });
  }
  list(FIRST);
}
