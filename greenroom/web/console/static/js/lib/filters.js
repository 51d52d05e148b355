// A page's filters. They are kept in its address, and so outlast Back and a reload.

export const filters = () => Object.fromEntries(new URLSearchParams(location.search));

/** An empty value removes a filter. */
export function setFilters(changes) {
  const kept = Object.entries({ ...filters(), ...changes }).filter(([, value]) => value);
  const address = new URL(location.href);
  address.search = new URLSearchParams(kept);
  history.replaceState(history.state, "", address);
}

/** Tie a menu or a search box to the filter that has its name. */
export function filterBy(control, onChange) {
  const given = filters()[control.name];
  if (given && (!control.options || [...control.options].some(({ value }) => value === given)))
    control.value = given;
  const changed = () => {
    setFilters({ [control.name]: control.value.trim() });
    onChange();
  };
  control.addEventListener("change", changed);
  control.addEventListener("input", () => control.type === "search" && !control.value && changed());
  return control;
}
