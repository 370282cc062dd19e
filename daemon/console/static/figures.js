// Draws the figures that the API sends, and draws them again when they change.
const OPTIONS = { responsive: true, displayModeBar: false, showTips: false };
let plotly;

function loadPlotly() {
  plotly ??= new Promise((resolve, reject) => {
    const script = Object.assign(document.createElement("script"), {
      src: "/static/plotly.min.js",
      onload: resolve,
      onerror: (error) => ((plotly = null), reject(error)),
    });
    document.head.append(script);
  });
  return plotly;
}

// Figures get their height when they are drawn, which moves the place that the address names.
let steered = false;
for (const kind of ["wheel", "pointerdown", "keydown"]) addEventListener(kind, () => (steered = true));
const keepPlace = () => steered || document.querySelector(":target")?.scrollIntoView();

// A cell of the wall map is hinted "name: reading".
function openSensor({ points: [cell] }) {
  const address = new URL(location);
  address.searchParams.set("channel", cell.hovertext.replace(/: [^:]*$/, "")
    .replaceAll("&lt;", "<").replaceAll("&gt;", ">").replaceAll("&amp;", "&"));
  address.hash = "sensor";
  location.assign(address);
}

const isNarrow = (box) => box.clientWidth <= 450;

// Plotly breaks no text by itself. Tags and entities hold no space, so none is split.
const broken = (text, width) => text.split("<br>").map((line) => {
  return line.replace(new RegExp(`(?=.{${width + 1}})(.{1,${width}}) `, "g"), "$1<br>");
}).join("<br>");

// On a phone long labels are broken into lines, and the legend goes below, clear of the title.
function fitted(figure, box) {
  if (!isNarrow(box)) return figure;
  const { data, layout } = structuredClone(figure);
  layout.legend = { ...layout.legend, yref: "container", y: 0, yanchor: "bottom" };
  layout.font = { size: 11 };
  const { title = {}, xaxis = {}, yaxis = {} } = layout;
  Object.assign(title, { text: broken(title.text ?? "", 48), font: { size: 12 } });
  if (xaxis.title?.text) xaxis.title.text = broken(xaxis.title.text, 28);
  if (xaxis.dtick > 0) xaxis.dtick *= 2;
  yaxis.ticktext &&= yaxis.ticktext.map((label) => broken(String(label).split("<br>")[0], 24));
  for (const bars of data.filter((it) => it.type === "bar" && Array.isArray(it.text))) {
    bars.text = bars.text.map((label) => broken(String(label), 17));
  }
  return { data, layout };
}

// A legend of several lines grows upwards, over the title.
async function clearTitle(box) {
  const [title, legend] = [".gtitle", ".legend"].map((it) => box.querySelector(it)?.getBoundingClientRect());
  if (legend?.top < title?.bottom) await Plotly.relayout(box, { "margin.t": legend.height + 44 });
}

export async function draw(holder, figures) {
  if (figures.length) await loadPlotly();
  if (holder.querySelectorAll(".figure").length !== figures.length || !figures.length) {
    holder.querySelectorAll(".js-plotly-plot").forEach((old) => Plotly.purge(old));
    holder.replaceChildren(...figures.map(() => {
      return Object.assign(document.createElement("div"), { className: "card figure" });
    }));
  }
  const boxes = [...holder.children];
  boxes.forEach((box, at) => (box.style.minHeight = `${figures[at].layout.height}px`));
  keepPlace();
  for (const [at, figure] of figures.entries()) {
    const { data, layout } = fitted(figure, boxes[at]);
    const fresh = !boxes[at].data;
    boxes[at].drawnNarrow = isNarrow(boxes[at]);
    // `uirevision` keeps the viewer's zoom. Without a height, a figure fills its row.
    const shown = { ...layout, height: undefined, uirevision: 1 };
    await Plotly.react(boxes[at], data, shown, OPTIONS);
    await clearTitle(boxes[at]);
    if (fresh && data[0]?.meta === "channels") boxes[at].on("plotly_click", openSensor);
    await new Promise((next) => setTimeout(next));
  }
}

export async function followFigures(holder) {
  let drawn;
  let figures = [];
  // As when a phone is turned.
  new ResizeObserver(() => {
    if ([...holder.children].some((box) => box.drawnNarrow === !isNarrow(box))) draw(holder, figures);
  }).observe(holder);
  for (;;) {
    try {
      if (!document.hidden || !drawn) {
        loadPlotly();
        const response = await fetch(holder.dataset.figures, { signal: AbortSignal.timeout(60000) });
        if (!response.ok) throw new Error(response.statusText);
        const version = response.headers.get("ETag");
        if (!version || version !== drawn) {
          figures = (await response.json()).items;
          await draw(holder, figures);
        }
        drawn = version;
        holder.dataset.state = "drawn";
      }
    } catch {
      holder.dataset.state = "failed";
    }
    await new Promise((next) => setTimeout(next, 1000 * holder.dataset.every));
  }
}
