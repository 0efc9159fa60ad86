"use strict";
// The report's map. Coordinates are from its lower left corner, in equal units both ways.

const POINT = 0, LINE = 1;
const data = JSON.parse(document.getElementById("data").textContent);
const canvas = document.querySelector("canvas");
const pen = canvas.getContext("2d");
const view = { x: 0, y: 0, zoom: 1 }; // the middle, and pixels for each unit
const element = (id) => document.getElementById(id);

function decode(text, Type) {
  return new Type(Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer);
}

// A layer is drawn colour by colour, as one path of lines, one of areas, and a list of dots.
function readLayer(encoded) {
  const layer = {
    vertices: decode(encoded.vertices, Float32Array),
    starts: decode(encoded.starts, Int32Array),
    firstPaths: decode(encoded.firstPaths, Int32Array),
    inks: data.colours.map((colour) => ({ colour, lines: new Path2D(), areas: new Path2D(), dots: [] })),
  };
  const colours = decode(encoded.colours, Uint8Array);
  decode(encoded.kinds, Uint8Array).forEach((kind, path) => {
    const ink = layer.inks[colours[path]];
    if (kind === POINT) ink.dots.push(2 * layer.starts[path]);
    else trace(layer, path, kind === LINE ? ink.lines : ink.areas);
  });
  layer.inks.reverse(); // noise has the last colour, and goes underneath
  return layer;
}

function trace({ vertices, starts }, path, onto) {
  onto.moveTo(vertices[2 * starts[path]], vertices[2 * starts[path] + 1]);
  for (let at = starts[path] + 1; at < starts[path + 1]; at++) onto.lineTo(vertices[2 * at], vertices[2 * at + 1]);
}

const outlines = data && readLayer(data.outlines);
const marks = data?.marks && readLayer(data.marks);
const centres = data && decode(data.centres, Float32Array);
let picked = null, isDue = false;

function outlineOf(index) {
  const shape = new Path2D();
  for (let path = outlines.firstPaths[index]; path < outlines.firstPaths[index + 1]; path++) trace(outlines, path, shape);
  return shape;
}

const wholeZoom = () => Math.min(canvas.clientWidth / data.size[0], canvas.clientHeight / data.size[1]);

function draw() {
  const { clientWidth: width, clientHeight: height } = canvas, ratio = devicePixelRatio, zoom = view.zoom;
  [canvas.width, canvas.height] = [width * ratio, height * ratio];
  pen.setTransform(zoom * ratio, 0, 0, -zoom * ratio, (width / 2 - view.x * zoom) * ratio, (height / 2 + view.y * zoom) * ratio);
  pen.lineWidth = 1 / zoom;
  pen.lineJoin = "round";
  if (marks) {
    const sparseness = 250 / Math.sqrt(marks.starts.length) * Math.sqrt(zoom / wholeZoom());
    const side = Math.min(Math.max(sparseness, 1), 7) / zoom;
    for (const ink of marks.inks) {
      paint(ink, "99");
      pen.fillStyle = ink.colour;
      drawDots(ink.dots, side, width / zoom / 2 + side, height / zoom / 2 + side);
    }
  }
  for (const ink of outlines.inks) paint(ink, "1c");
  if (picked !== null) {
    [pen.lineWidth, pen.strokeStyle] = [2.5 / zoom, "#1f2429"];
    pen.stroke(outlineOf(picked));
  }
  drawScale(width);
}

function paint({ colour, lines, areas }, opacity) {
  [pen.strokeStyle, pen.fillStyle] = [colour, colour + opacity];
  pen.fill(areas, "evenodd");
  pen.stroke(areas);
  pen.stroke(lines);
}

function drawDots(dots, side, across, up) {
  for (const at of dots) {
    const x = marks.vertices[at], y = marks.vertices[at + 1];
    if (Math.abs(x - view.x) < across && Math.abs(y - view.y) < up) pen.fillRect(x - side / 2, y - side / 2, side, side);
  }
}

// The scale from east to west depends on the latitude in view.
function drawScale(width) {
  const scales = data.metresPerUnit, up = Math.min(Math.max(view.y / data.size[1], 0), 1);
  const metresPerPixel = scales[Math.round(up * (scales.length - 1))] / view.zoom, most = metresPerPixel * width / 6;
  const power = 10 ** Math.floor(Math.log10(most));
  const length = [5, 2, 1].find((step) => step * power <= most) * power;
  element("scale").hidden = !metresPerPixel || most > 1e6;
  element("scale").style.width = `${length / metresPerPixel}px`;
  element("scale").textContent = length >= 1000 ? `${(length / 1000).toLocaleString("en")} km` : `${+length.toPrecision(1)} m`;
}

function show(x, y, zoom) {
  Object.assign(view, { x, y, zoom: Math.min(Math.max(zoom, wholeZoom() / 2), wholeZoom() * 2e4) });
  if (isDue) return;
  isDue = true;
  requestAnimationFrame(() => { isDue = false; draw(); });
}

const showAll = () => show(data.size[0] / 2, data.size[1] / 2, wholeZoom());

function placeOf({ offsetX, offsetY }) {
  return [view.x + (offsetX - canvas.clientWidth / 2) / view.zoom, view.y - (offsetY - canvas.clientHeight / 2) / view.zoom];
}

function zoomAbout([x, y], factor) {
  const before = view.zoom;
  show(view.x, view.y, before * factor);
  show(x + (view.x - x) * before / view.zoom, y + (view.y - y) * before / view.zoom, view.zoom);
}

function pick(index) {
  picked = index < 0 ? null : index;
  element("picked").textContent = index < 0 ? "" : `Cluster ${data.ids[index]}: ${data.sizes[index].toLocaleString("en")} rows`;
  for (const row of document.querySelectorAll("[data-cluster]")) row.classList.toggle("picked", +row.dataset.cluster === data.ids[index]);
  show(view.x, view.y, view.zoom);
}

function goTo(index) {
  const { vertices, starts, firstPaths } = outlines, [x, y] = centres.subarray(2 * index);
  if (!isFinite(x)) return;
  let reach = 0;
  for (let at = starts[firstPaths[index]]; at < starts[firstPaths[index + 1]]; at++) {
    reach = Math.max(reach, Math.abs(vertices[2 * at] - x), Math.abs(vertices[2 * at + 1] - y));
  }
  pick(index);
  show(x, y, reach ? canvas.clientHeight / (2.6 * reach) : 20 * wholeZoom());
  canvas.scrollIntoView({ block: "nearest" });
}

function listen() {
  let dragged = 0;
  canvas.onpointerdown = (event) => { dragged = 0; canvas.setPointerCapture(event.pointerId); };
  canvas.onpointermove = ({ buttons, movementX, movementY }) => {
    if (!buttons) return;
    dragged += Math.hypot(movementX, movementY);
    show(view.x - movementX / view.zoom, view.y + movementY / view.zoom, view.zoom);
  };
  canvas.onclick = (event) => {
    if (dragged > 4) return;
    pen.resetTransform();
    // The smallest of the outlines under the pointer.
    pick(data.ids.findLastIndex((_, index) => pen.isPointInPath(outlineOf(index), ...placeOf(event), "evenodd")));
  };
  canvas.onwheel = (event) => { event.preventDefault(); zoomAbout(placeOf(event), event.deltaY < 0 ? 1.3 : 1 / 1.3); };
  element("in").onclick = () => zoomAbout([view.x, view.y], 2);
  element("out").onclick = () => zoomAbout([view.x, view.y], 0.5);
  element("all").onclick = showAll;
  onresize = draw;
  for (const row of document.querySelectorAll("[data-cluster]")) {
    row.onclick = () => goTo(data.ids.indexOf(+row.dataset.cluster));
    row.onkeydown = ({ key }) => key === "Enter" && row.click();
  }
}

if (data) {
  if (data.share < 1) {
    element("sample").textContent = data.share ? `It shows a sample of ${+(100 * data.share).toPrecision(2)}% of the rows.` : "The source's rows are not shown.";
  }
  listen();
  showAll();
}
