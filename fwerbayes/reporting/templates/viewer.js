"use strict";

async function unpack(text, Type) {
  const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Type(await new Response(stream).arrayBuffer());
}

const readJson = (node) => JSON.parse(node.textContent);
const transform = (matrix, point) =>
  matrix.slice(0, 3).map((row) => row[0] * point[0] + row[1] * point[1] + row[2] * point[2] + row[3]);
const across = (axis) => [0, 1, 2].filter((other) => other !== axis);

const KEYS = {
  ArrowLeft: [-1, 0, 0], ArrowRight: [1, 0, 0], ArrowDown: [0, -1, 0], ArrowUp: [0, 1, 0],
  PageDown: [0, 0, -1], PageUp: [0, 0, 1],
};

// A map holds the texts that it can show, and for each voxel the position of its own.
async function loadMap({ codes, width, texts }) {
  const Type = { 1: Uint8Array, 2: Uint16Array, 4: Uint32Array }[width];
  return { codes: await unpack(codes, Type), texts: texts.split("\n") };
}

async function loadGrid(node) {
  const grid = readJson(node);
  let count = 0;
  grid.elements = Int32Array.from(await unpack(grid.mask, Uint8Array), (inside) => (inside ? count++ : -1));
  grid.anatomy = await unpack(grid.anatomy, Uint8Array);
  return grid;
}

// One plane of a volume as a canvas; `paint` gives the RGBA of a voxel from its place in C order.
function plane(shape, axis, index, paint) {
  const [u, v] = across(axis);
  const strides = [shape[1] * shape[2], shape[2], 1];
  const pixels = new ImageData(shape[u], shape[v]);
  for (let y = 0; y < shape[v]; y++) {
    for (let x = 0; x < shape[u]; x++) {
      const colour = paint(index * strides[axis] + x * strides[u] + (shape[v] - 1 - y) * strides[v]);
      if (colour) pixels.data.set(colour, 4 * (y * shape[u] + x));
    }
  }
  const canvas = new OffscreenCanvas(shape[u], shape[v]);
  canvas.getContext("2d").putImageData(pixels, 0, 0);
  return canvas;
}

class Viewer {
  constructor(root, grid, data) {
    Object.assign(this, { root, grid, data, voxel: data.start });
    this.axis = grid.shape.includes(3) ? grid.shape.lastIndexOf(3) : 2; // One slice and its margins.
    this.slider = root.querySelector(".slice");
    this.faded = root.querySelector(".faded");
    this.panels = [...root.querySelectorAll(".panel")];
    this.listen();
    this.drawColourBar();
    this.draw();
  }

  static async load(root, grid) {
    const data = readJson(root.querySelector("script"));
    data.maps = await Promise.all(data.maps.map(loadMap));
    return new Viewer(root, grid, data);
  }

  listen() {
    this.slider.addEventListener("input", () => this.moveTo(this.voxel.with(this.axis, +this.slider.value)));
    this.root.addEventListener("change", () => this.draw());
    for (const button of this.root.querySelectorAll("[data-axis]")) {
      button.addEventListener("click", () => {
        this.axis = +button.dataset.axis;
        this.draw();
      });
    }
    for (const canvas of this.root.querySelectorAll("canvas")) {
      const point = (event) => {
        const [u, v] = across(this.axis);
        const x = (event.offsetX / canvas.clientWidth) * this.grid.shape[u];
        const y = (1 - event.offsetY / canvas.clientHeight) * this.grid.shape[v];
        this.moveTo(this.voxel.with(u, Math.floor(x)).with(v, Math.floor(y)));
      };
      canvas.addEventListener("click", point);
      // A finger that drags is scrolling the page.
      canvas.addEventListener("pointermove", (event) => event.buttons && event.pointerType === "mouse" && point(event));
    }
    this.root.addEventListener("keydown", (event) => {
      if (!KEYS[event.key] || event.target.matches("input, select")) return;
      event.preventDefault();
      const voxel = [...this.voxel];
      [...across(this.axis), this.axis].forEach((axis, index) => (voxel[axis] += KEYS[event.key][index]));
      this.moveTo(voxel);
    });
    for (const row of this.root.closest("section").querySelectorAll("[data-peak]")) {
      // A click that ends a selection of text is for copying it.
      row.addEventListener("click", () => this.isSelected(row) || this.show(row));
      row.addEventListener("keydown", (event) => event.key === "Enter" && this.show(row));
    }
  }

  isSelected(row) {
    return !getSelection().isCollapsed && getSelection().containsNode(row, true);
  }

  // Show a table's row in its own method's panel, under the correction that the table lists.
  show(row) {
    const index = +row.closest("[data-panel]").dataset.panel;
    const panel = this.panels[index];
    panel.querySelector("select").value = this.data.panels[index].listedBy;
    this.row?.removeAttribute("aria-current");
    (this.row = row).setAttribute("aria-current", "true");
    this.moveTo(transform(this.grid.inverse, JSON.parse(row.dataset.peak)).map(Math.round));
    panel.scrollIntoView({ block: "center" });
    panel.querySelector("canvas").focus({ preventScroll: true });
  }

  drawColourBar() {
    const [bar, ...labels] = this.root.querySelector(".colour-bar").children;
    const { limit, signed, statistic } = this.data;
    const colours = this.grid.colours.slice(signed ? 0 : 128);
    bar.style.background = `linear-gradient(to right, ${colours.map((colour) => `rgb(${colour})`)})`;
    const texts = [signed ? (-limit).toFixed(1) : "0", statistic, limit.toFixed(1)];
    labels.forEach((label, index) => (label.textContent = texts[index]));
  }

  moveTo(voxel) {
    this.voxel = voxel.map((index, axis) => Math.min(Math.max(index, 0), this.grid.shape[axis] - 1));
    this.draw();
  }

  draw() {
    const { grid, axis, voxel } = this;
    this.slider.max = grid.shape[axis] - 1;
    this.slider.value = voxel[axis];
    for (const button of this.root.querySelectorAll("[data-axis]")) {
      button.setAttribute("aria-pressed", +button.dataset.axis === axis);
    }
    const millimetres = transform(grid.affine, voxel).map((value) => +value.toFixed(1));
    this.root.querySelector(".position").textContent = `${millimetres.join(", ")} mm`;
    const finer = Math.floor(((voxel[axis] + 0.5) * grid.anatomyShape[axis]) / grid.shape[axis]);
    const anatomy = plane(grid.anatomyShape, axis, finer, (place) => {
      const grey = 0.85 * grid.anatomy[place];
      return [grey, grey, grey, 255];
    });
    this.panels.forEach((node, index) => {
      const panel = this.data.panels[index];
      const decision = panel.decisions[node.querySelector("select").selectedIndex];
      this.paint(node.querySelector("canvas"), anatomy, this.overlay(panel, decision));
      node.querySelector(".readout").textContent = this.describe(panel, decision);
    });
    this.root.dataset.ready = "true";
  }

  overlay(panel, decision) {
    const faded = this.faded.checked;
    const stat = this.data.maps[panel.values[0].map];
    const kept = this.data.maps[decision.kept].codes;
    return plane(this.grid.shape, this.axis, this.voxel[this.axis], (place) => {
      const element = this.grid.elements[place];
      if (element < 0 || !(kept[element] || faded)) return null;
      const share = Math.max(-1, Math.min(1, stat.texts[stat.codes[element]] / this.data.limit));
      const colour = this.grid.colours[Math.min(255, Math.floor(128 * (share + 1)))];
      return [...colour, kept[element] ? 255 : 220 * Math.min(Math.abs(share), 0.5)];
    });
  }

  paint(canvas, anatomy, overlay) {
    const { lengths, shape } = this.grid;
    const [u, v] = across(this.axis);
    const scale = 720 / Math.max(lengths[u], lengths[v]);
    const width = (canvas.width = Math.round(lengths[u] * scale));
    const height = (canvas.height = Math.round(lengths[v] * scale));
    const context = canvas.getContext("2d");
    context.drawImage(anatomy, 0, 0, width, height);
    context.imageSmoothingEnabled = false;
    context.drawImage(overlay, 0, 0, width, height);
    context.fillStyle = "rgba(134, 239, 172, 0.65)";
    context.fillRect(((this.voxel[u] + 0.5) / shape[u]) * width - 1, 0, 2, height);
    context.fillRect(0, (1 - (this.voxel[v] + 0.5) / shape[v]) * height - 1, width, 2);
    context.fillStyle = "#cbd5e1";
    context.font = "26px sans-serif";
    context.fillText(this.axis ? "L" : "P", 10, 32);
    context.fillText(this.axis ? "R" : "A", width - 28, 32);
  }

  describe(panel, decision) {
    const [i, j, k] = this.voxel;
    const element = this.grid.elements[(i * this.grid.shape[1] + j) * this.grid.shape[2] + k];
    const text = (map) => this.data.maps[map].texts[this.data.maps[map].codes[element]];
    if (element < 0 || !text(panel.values[0].map)) return "not analysed";
    const stated = (value) => `${value.heading} = ${text(value.map)}`;
    const verdict = [...(decision.heading ? [stated(decision)] : []), text(decision.kept)];
    const cluster = decision.name === panel.listedBy ? text(panel.clusters) : "";
    return [panel.values.map(stated).join(", "), verdict.join(", "), cluster].join("\n").trim();
  }
}

for (const link of document.querySelectorAll("figure a[download]")) {
  link.href = link.closest("figure").querySelector("img").src;
}

// Paper has nothing to click, so what is folded opens for printing.
addEventListener("beforeprint", () => {
  const folded = [...document.querySelectorAll("details:not([open])")];
  for (const details of folded) details.open = true;
  addEventListener("afterprint", () => folded.forEach((details) => (details.open = false)), { once: true });
});

document.querySelector("#copy").addEventListener("click", () => {
  const text = document.querySelector("#methods-text");
  getSelection().selectAllChildren(text);
  navigator.clipboard?.writeText(text.innerText).catch(() => {}); // If refused, it stays selected.
});

if (document.querySelector("#grid")) {
  loadGrid(document.querySelector("#grid")).then((grid) => {
    for (const root of document.querySelectorAll(".viewer")) Viewer.load(root, grid);
  });
}
