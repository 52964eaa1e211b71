const target = () => document.getElementById(location.hash.slice(1))?.closest(".card");

function reveal() {
  const card = target();
  if (card) {
    card.hidden = false;
    card.open = true;
    card.scrollIntoView();
  }
}
reveal();

// Opening a card is going to its address, and Back undoes that.
let opened = null;
addEventListener("hashchange", () => {
  if (opened && opened !== target()) opened.open = false;
  opened = target()?.open ? null : target();
  reveal();
});
for (const card of document.querySelectorAll(".card")) {
  card.firstElementChild.addEventListener("click", () => {
    if (card.open) return;
    if (card !== target()) history.pushState(null, "", `#${card.id}`);
    opened = card;
  });
}
for (const link of document.querySelectorAll(".matrix a")) {
  link.addEventListener("click", () => link.hash === location.hash && reveal());
}

for (const filter of document.querySelectorAll(".filter")) {
  const cards = [...filter.parentElement.querySelectorAll(".card")];
  filter.hidden = false;
  filter.addEventListener("input", ({ target }) => {
    const wanted = target.value.toLowerCase().split(/\s+/);
    for (const card of cards) {
      const text = `${card.firstElementChild.textContent} ${card.dataset.words}`.toLowerCase();
      card.hidden = !wanted.every((word) => text.includes(word));
    }
    const shown = cards.filter((card) => !card.hidden).length;
    filter.querySelector("output").value = `${shown} of ${cards.length}`;
  });
}
