"use strict";

const AXIS = 24, GUTTER = 150, EDGE = 16, PADDING = 5, TALLEST = 560;
const FAULTS = new Set(["failed", "lost", "unreachable"]);
const STOPPED = new Set(["cancelled", "abandoned", "interrupted"]);
const TICKS = [1, 2, 5, 10, 20, 50, 100, 200, 500].concat(
  [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, 86400, 604800].map(s => s * 1000));

function duration(ms) {
  const round = n => +n.toFixed(3), seconds = ms / 1000, minutes = Math.floor(seconds / 60);
  if (ms < 1000) return `${round(ms)} ms`;
  const parts = [[Math.floor(minutes / 60), "h"], [minutes % 60, "min"], [round(seconds % 60), "s"]];
  return parts.filter(([n]) => n).map(part => part.join(" ")).join(" ");
}

function roughly(ms) {
  const unit = ms < 1000 ? 1 : ms < 60000 ? 100 : 1000;
  return duration(Math.round(ms / unit) * unit);
}

function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), 4);
  return `${+(bytes / 1024 ** power).toFixed(1)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** Bars in as few lanes as keep them from overlapping. Each lane is in order of time. */
function intoLanes(bars) {
  const lanes = [], free = [], ends = bars.filter(bar => bar.to > bar.from).sort((a, b) => a.to - b.to);
  let ended = 0;
  for (const bar of bars.sort((a, b) => a.from - b.from)) {
    while (ended < ends.length && ends[ended].to <= bar.from) free.push(ends[ended++].lane);
    bar.lane = free.pop() ?? lanes.push([]) - 1;
    lanes[bar.lane].push(bar);
    if (bar.to <= bar.from) free.push(bar.lane);
  }
  return lanes;
}

class Timeline {
  constructor(card) {
    const data = JSON.parse(card.querySelector("script").textContent), texts = data.texts;
    this.colours = new Map(data.colours);
    this.steps = data.steps;
    this.attempts = data.attempts.map(([name, number, memory, from, start, to, step, place, location, status, kind, note]) => ({
      name, number, from, start, to, memory, step: texts[step], place: texts[place], location: texts[location],
      status: texts[status], kind: texts[kind], note: texts[note],
      mark: FAULTS.has(texts[status]) ? "failed" : STOPPED.has(texts[status]) ? "stopped"
        : ["retry", "rollback"].includes(texts[kind]) ? texts[kind] : null,
    }));
    this.transfers = data.transfers.map(([name, files, bytes, from, to]) => (
      { name: texts[name], files, bytes, from, start: from, to, mark: "transfer" }));
    this.length = [...this.attempts, ...this.transfers].reduce((most, bar) => Math.max(most, bar.to), data.length || 1);
    this.window = [0, this.length];
    [this.canvas, this.scroller, this.search, this.grouping, this.whole] =
      ["canvas", ".scroller", "input", "select", ".whole"].map(selector => card.querySelector(selector));
    this.listen();
    this.arrange();
  }

  /** The entries of the legend that this run needs. */
  kinds() {
    const found = new Set([...this.attempts, ...this.transfers].map(bar => bar.mark));
    if (this.attempts.some(bar => bar.start > bar.from)) found.add("queued");
    if (this.steps.some(([, reused]) => reused)) found.add("reused");
    return found;
  }

  arrange() {
    const by = this.grouping.value, sum = column => this.steps.reduce((total, step) => total + step[column], 0);
    const heads = by === "step" ? this.steps : [...this.colours.keys()].map(place => [place]);
    const groups = new Map(heads.map(([name]) => [name, []]));
    for (const bar of this.attempts) groups.get(bar[by]).push(bar);
    const rows = heads.map(([name, reused, saved]) => ({ name, reused, saved, lanes: intoLanes(groups.get(name)) }));
    if (by === "place") rows.unshift({ name: "earlier runs", reused: sum(1), saved: sum(2), lanes: [] });
    rows.push({ name: "transfers", lanes: intoLanes(this.transfers), thin: true });
    this.rows = rows.filter(row => row.reused || row.lanes.length);
    const room = Math.max(60, Math.min(260, TALLEST / this.rows.length - 2 * PADDING));
    let top = AXIS;
    for (const row of this.rows) {
      row.laneHeight = row.thin ? Math.min(9, 45 / row.lanes.length) : Math.min(18, room / (row.lanes.length || 1));
      row.top = top;
      row.lanesTop = top + PADDING + (row.reused ? 18 : 0);
      top = row.bottom = Math.max(row.lanesTop + row.lanes.length * row.laneHeight, top + PADDING + 16) + PADDING;
    }
    this.height = top;
    this.canvas.parentElement.style.height = `${top}px`;
    this.draw();
  }

  x(time) {
    const [from, to] = this.window;
    return GUTTER + (time - from) / (to - from) * (this.width - GUTTER - EDGE);
  }

  time(x) {
    const [from, to] = this.window;
    return from + Math.min(Math.max((x - GUTTER) / (this.width - GUTTER - EDGE), 0), 1) * (to - from);
  }

  draw() {
    const { canvas } = this, pen = canvas.getContext("2d"), style = getComputedStyle(canvas), known = new Map();
    const ink = name => known.get(name) ?? known.set(name, style.getPropertyValue(`--${name}`)).get(name);
    const fill = (colour, ...box) => { pen.fillStyle = colour; pen.fillRect(...box); };
    const write = (colour, ...text) => { pen.fillStyle = colour; pen.fillText(...text); };
    const width = this.width = this.scroller.clientWidth, height = Math.min(this.height, TALLEST);
    const scrolled = this.scroller.scrollTop, [from, to] = this.window;
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    canvas.style.height = `${height}px`;
    pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(pen, { font: `11px ${style.fontFamily}`, textBaseline: "middle" });

    const tick = TICKS.find(ms => this.x(from + ms) - GUTTER >= 100) ?? to - from, ticks = [];
    for (let time = Math.ceil(from / tick) * tick; time <= to; time += tick) ticks.push(time);
    for (const time of ticks) fill(ink("rule"), Math.round(this.x(time)), 0, 1, height);

    pen.translate(0, -scrolled);
    for (const row of this.rows.filter(row => row.bottom > scrolled && row.top < scrolled + height)) {
      fill(ink("rule"), 0, Math.round(row.top), width, 1);
      write(ink("ink"), row.name.length > 22 ? `…${row.name.slice(-21)}` : row.name, 12, row.top + PADDING + 9, GUTTER - 18);
      if (row.reused) {
        const text = `${row.reused.toLocaleString("en")} reused, saving ${roughly(row.saved)}`;
        fill(ink("reused"), GUTTER, row.top + PADDING, pen.measureText(text).width + 12, 17);
        write(ink("ink"), text, GUTTER + 6, row.top + PADDING + 9);
      }
      this.drawBars(row, pen, ink, fill, write);
    }
    pen.translate(0, scrolled);

    fill(ink("card"), 0, 0, width, AXIS);
    pen.textAlign = "center";
    for (const time of ticks) write(ink("quiet"), time ? duration(time) : "0", Math.min(this.x(time), width - 30), AXIS / 2);
    if (this.drag) fill("#8884", this.drag[0], 0, this.drag[1] - this.drag[0], height);
    this.whole.disabled = to - from === this.length;
  }

  drawBars(row, pen, ink, fill, write) {
    const [from, to] = this.window, sought = this.search.value, right = this.width - EDGE;
    const thickness = row.laneHeight > 4 ? row.laneHeight - 1 : Math.max(row.laneHeight, 1);
    const clamp = time => Math.min(Math.max(this.x(time), GUTTER), right);
    const found = bar => bar.step === sought || (!this.exact && bar.name.includes(sought));
    // What stands out is drawn last, so that thousands of ordinary jobs never hide it.
    const rank = bar => (sought && !found(bar) ? 0 : bar.mark && bar.mark !== "transfer" ? 2 : 1);
    for (const pass of [0, 1, 2]) {
      pen.globalAlpha = pass ? 1 : 0.15;
      row.lanes.forEach((lane, number) => {
        const y = row.lanesTop + number * row.laneHeight;
        let covered = 0;
        for (const bar of lane) {
          if (bar.to < from || bar.from > to || rank(bar) !== pass) continue;
          const submitted = clamp(bar.from), start = clamp(bar.start), end = clamp(bar.to), length = end - start;
          if (end < covered && pass < 2) continue;
          if (start - submitted > 0.5) fill(ink("queued"), submitted, y, start - submitted, thickness);
          const colour = bar.mark ? ink(bar.mark) : this.colours.get(bar.place), least = pass === 2 ? 3 : 1;
          const x = Math.floor(start), drawn = Math.max(Math.ceil(end) - x - (length > 3 ? 1.5 : 0), least);
          if (bar.status !== "queued") fill(colour, x, y, drawn, Math.max(thickness, least));
          covered = x + drawn;
          if (thickness > 12 && length > 30 && pen.measureText(bar.name).width < length - 8) {
            write(bar.mark === "retry" ? "#000" : "#fff", bar.name, start + 4, y + thickness / 2 + 1);
          }
        }
      });
    }
  }

  barAt(x, y) {
    y += this.scroller.scrollTop;
    const row = this.rows.find(row => y >= row.lanesTop && y < row.bottom);
    const lane = x >= GUTTER && row?.lanes[Math.floor((y - row.lanesTop) / row.laneHeight)] || [];
    const within = slack => {
      const early = this.time(x - slack), late = this.time(x + slack);
      return lane.find(bar => bar.from <= late && bar.to >= early);
    };
    return within(0) ?? within(3);
  }

  describe(bar) {
    const took = roughly(bar.to - bar.start);
    if (bar.mark === "transfer") return `${bar.name}\n${bar.files} file${bar.files === 1 ? "" : "s"}, ${size(bar.bytes)} in ${took}`;
    return [
      bar.number > 1 ? `${bar.name}, attempt ${bar.number} (${bar.kind})` : bar.name,
      `${bar.status} on ${bar.location}, ${took}`,
      bar.start > bar.from && `queued for ${roughly(bar.start - bar.from)}`,
      bar.memory && `peak memory ${size(bar.memory)}`,
      bar.note,
    ].filter(Boolean).join("\n");
  }

  /** Dim all but the jobs of one step, or with "" none. */
  single(step) {
    this.search.value = step;
    this.exact = true;
    this.draw();
  }

  listen() {
    const { canvas } = this, tip = document.getElementById("tip");
    const zoom = (from, to) => { this.window = [from, Math.max(to, from + 2)]; this.draw(); };
    canvas.onpointerdown = event => {
      this.drag = [event.offsetX, event.offsetX];
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = event => {
      const bar = !this.drag && this.barAt(event.offsetX, event.offsetY);
      tip.hidden = !bar;
      if (bar) {
        tip.textContent = this.describe(bar);
        tip.style.left = `${Math.max(Math.min(event.clientX + 12, innerWidth - 300), 0)}px`;
        tip.style.top = `${Math.min(event.clientY + 16, innerHeight - tip.offsetHeight)}px`;
      } else if (this.drag) {
        this.drag[1] = event.offsetX;
        this.draw();
      }
    };
    canvas.onpointerup = canvas.onpointercancel = () => {
      const [left, right] = (this.drag ?? [0, 0]).sort((a, b) => a - b);
      this.drag = null;
      zoom(...(right - left > 4 && right > GUTTER ? [this.time(left), this.time(right)] : this.window));
    };
    canvas.onpointerleave = () => { tip.hidden = true; };
    canvas.ondblclick = this.whole.onclick = () => zoom(0, this.length);
    this.search.oninput = () => { this.exact = false; this.draw(); };
    this.grouping.onchange = () => this.arrange();
    this.scroller.onscroll = () => this.draw();
    addEventListener("resize", () => this.draw());
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.draw());
  }
}
