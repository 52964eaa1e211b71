function reveal(hash) {
  const card = document.getElementById(hash.slice(1));
  if (card?.matches(".card")) {
    card.hidden = false;
    card.open = true;
    card.scrollIntoView();
  }
}
reveal(location.hash);
addEventListener("hashchange", () => reveal(location.hash));
for (const link of document.querySelectorAll(".matrix a")) {
  link.addEventListener("click", () => reveal(link.hash));
}

for (const filter of document.querySelectorAll(".filter")) {
  const cards = [...filter.parentElement.querySelectorAll(".card")];
  filter.hidden = false;
  filter.addEventListener("input", ({ target }) => {
    const wanted = target.value.toLowerCase().split(/\s+/);
    for (const card of cards) {
      const text = `${card.firstElementChild.textContent} ${card.dataset.also}`.toLowerCase();
      card.hidden = !wanted.every((word) => text.includes(word));
    }
    const shown = cards.filter((card) => !card.hidden).length;
    filter.querySelector("output").value = `${shown} of ${cards.length}`;
  });
}
