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

// A cell of the wall map is hinted "name: reading".
function openSensor({ points: [cell] }) {
  const address = new URL(location);
  address.searchParams.set("channel", cell.hovertext.replace(/: [^:]*$/, "")
    .replaceAll("&lt;", "<").replaceAll("&gt;", ">").replaceAll("&amp;", "&"));
  location.assign(address);
}

// On a phone a legend takes several lines, which would run into the title.
function fitted(layout, box) {
  if (box.clientWidth > 450) return layout;
  const legend = { ...layout.legend, yref: "container", y: 0, yanchor: "bottom" };
  return { ...layout, legend, title: { ...layout.title, font: { size: 12 } } };
}

async function draw(holder, figures) {
  if (figures.length) await loadPlotly();
  if (holder.querySelectorAll(".figure").length !== figures.length || !figures.length) {
    holder.querySelectorAll(".js-plotly-plot").forEach((old) => Plotly.purge(old));
    holder.replaceChildren(...figures.map(() => {
      return Object.assign(document.createElement("div"), { className: "card figure" });
    }));
  }
  const boxes = [...holder.children];
  boxes.forEach((box, at) => (box.style.minHeight = `${figures[at].layout.height}px`));
  for (const [at, { data, layout }] of figures.entries()) {
    const fresh = !boxes[at].data;
    // `uirevision` keeps the viewer's zoom. Without a height, a figure fills its row.
    const shown = { ...fitted(layout, boxes[at]), height: undefined, uirevision: 1 };
    await Plotly.react(boxes[at], data, shown, OPTIONS);
    if (fresh && !at && holder.matches(".wall")) boxes[at].on("plotly_click", openSensor);
    await new Promise((next) => setTimeout(next));
  }
}

export async function followFigures(holder) {
  let drawn;
  for (;;) {
    try {
      if (!document.hidden || !drawn) {
        loadPlotly();
        const response = await fetch(holder.dataset.figures, { signal: AbortSignal.timeout(60000) });
        if (!response.ok) throw new Error(response.statusText);
        const version = response.headers.get("ETag");
        if (!version || version !== drawn) await draw(holder, (await response.json()).items);
        drawn = version;
        holder.dataset.state = "drawn";
      }
    } catch {
      holder.dataset.state = "failed";
    }
    await new Promise((next) => setTimeout(next, 1000 * holder.dataset.every));
  }
}
