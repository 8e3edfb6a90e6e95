// Keeps the menus of an interactive chart in the URL's query. It runs before vega.js draws the chart.
(() => {
  const container = document.currentScript.previousElementSibling.querySelector(".oxl-live");
  const script = container.querySelector("script");
  const spec = JSON.parse(script.textContent);
  const menus = (spec.params ?? []).filter((param) => param.bind?.input === "select");
  const defaults = new Map(menus.map((menu) => [menu.name, menu.value]));
  const findSelect = (menu) => container.querySelector(`select[name="${CSS.escape(menu.name)}"]`);

  // A missing or unknown value falls back to the chart's default.
  const readValue = (menu) => {
    const value = new URLSearchParams(location.search).get(menu.name);
    return menu.bind.options.find((option) => String(option) === value) ?? defaults.get(menu.name);
  };

  for (const menu of menus) menu.value = readValue(menu);
  script.textContent = JSON.stringify(spec);

  container.addEventListener("change", () => {
    if (menus.every((menu) => findSelect(menu).value === String(readValue(menu)))) return;
    const url = new URL(location);
    for (const menu of menus) url.searchParams.set(menu.name, findSelect(menu).value);
    history.pushState(null, "", url);
  });

  addEventListener("popstate", () => {
    for (const menu of menus) {
      const select = findSelect(menu);
      if (!select) continue;
      select.value = readValue(menu);
      select.dispatchEvent(new Event("change")); // Vega listens on the element itself
    }
  });
})();
