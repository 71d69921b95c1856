const form = document.querySelector("form");

async function signIn(values) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(values) };
  const response = await fetch("sign-in", options).catch(() => null);
  if (response?.ok) location.replace(`./${location.hash}`); // a link to an alarm still leads there
  else form.querySelector(".problem").textContent = response ? (await response.json()).detail : "The monitor does not answer.";
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  signIn(Object.fromEntries(new FormData(form)));
});

// A key in the link's fragment is never sent in a URL, and is taken out of the browser's history at once.
const linked = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
if (linked.key) {
  history.replaceState(null, "", location.pathname);
  form.elements.key.value = linked.key;
  if (linked.name) signIn(linked);
}
