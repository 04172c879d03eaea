// A printed link carries its ticket after the #, which browsers keep out of requests and so out of logs.

const form = /** @type {HTMLFormElement} */ (document.getElementById("sign-in"));

function redeem() {
  const ticket = new URLSearchParams(location.hash.slice(1)).get("ticket");
  if (!ticket) return;
  history.replaceState(null, "", location.pathname + location.search);
  /** @type {HTMLInputElement} */ (form.elements.namedItem("ticket")).value = ticket;
  form.submit();
}

addEventListener("hashchange", redeem);
redeem();
