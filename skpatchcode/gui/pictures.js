// Enlarging a group of pictures, which then zoom and pan as one. All of it stays in the
// browser: the state is an attribute and three CSS variables of the enlarged element.
(() => {
  const enlarged = () => document.querySelector("[data-enlarged]");
  let view;

  function look(group, zoom, x, y) {
    const within = (shift) => Math.min(0, Math.max(1 - zoom, shift));
    view = { zoom, x: within(x), y: within(y) }; // Shifts are shares of a frame.
    for (const name in view) group.style.setProperty(`--${name}`, view[name]);
    group.toggleAttribute("data-zoomed", zoom > 1);
  }

  function toggle(group) {
    group?.toggleAttribute("data-enlarged");
    if (group) look(group, 1, 0, 0);
  }

  addEventListener("keydown", (event) => event.key == "Escape" && toggle(enlarged()));

  addEventListener("click", ({ target }) => {
    const group = target.closest(".enlargeable");
    if (enlarged() && target.closest(".q-tab")) toggle(enlarged());
    else if (target.closest(enlarged() ? ".enlarge" : ".enlarge, .frame")) toggle(group);
  });

  addEventListener("wheel", (event) => {
    const frame = event.target.closest("[data-enlarged] .frame")?.getBoundingClientRect();
    if (!frame) return;
    const zoom = Math.min(64, Math.max(1, view.zoom * 1.25 ** -Math.sign(event.deltaY)));
    const held = (at, shift) => at - ((at - shift) * zoom) / view.zoom;
    const x = held((event.clientX - frame.left) / frame.width, view.x);
    look(enlarged(), zoom, x, held((event.clientY - frame.top) / frame.height, view.y));
  });

  addEventListener("pointermove", (event) => {
    const frame = event.buttons && event.target.closest("[data-enlarged] .frame");
    if (!frame) return;
    const x = view.x + event.movementX / frame.clientWidth;
    look(enlarged(), view.zoom, x, view.y + event.movementY / frame.clientHeight);
  });
})();
