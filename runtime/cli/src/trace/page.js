'use strict';
// Text from the trace reaches the page only through text nodes.

const $ = id => document.getElementById(id);
const read = id => JSON.parse($(id).textContent);
const trace = read('overview');
const colour = index => `var(--c${index % 6})`;

function add(parent, tag, attributes = {}, text = '') {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

function canvas(id, width, height) {
  $(id).replaceChildren();
  $(id).setAttribute('viewBox', `0 0 ${width} ${height}`);
  return $(id);
}

function scaled(value, units) {
  const power = Math.max(0, Math.min(units.length - 1, Math.floor(Math.log10(Math.abs(value)) / 3)));
  return `${Number((value / 1000 ** power).toPrecision(3))} ${units[power]}`;
}
const time = nanoseconds => scaled(nanoseconds, ['ns', 'µs', 'ms', 's']);
const bytes = count => scaled(count, ['B', 'kB', 'MB', 'GB', 'TB']);

/** Round values from zero up to `most`. */
function ticks(most, count) {
  const power = 10 ** Math.floor(Math.log10(most / count));
  const step = power * [1, 2, 5, 10].find(factor => most / (power * factor) <= count);
  return Array.from({ length: Math.floor(most / step) + 1 }, (_, index) => index * step);
}

function legend(id, names) {
  names.forEach((name, index) => {
    add($(id), 'i', { style: `background: ${colour(index)}` });
    $(id).append(name);
  });
}

function drawSummary({ headline, verdict, notes, totals, pairs, lines }) {
  document.title = $('title').textContent = `Twinrail trace: ${trace.title}`;
  $('headline').textContent = headline;
  $('verdict').textContent = verdict;
  notes.forEach(note => add($('notes'), 'li', {}, note));
  legend('causes', trace.causes);
  const sum = split => split.reduce((a, b) => a + b);
  for (const [id, rows] of Object.entries({ totals, pairs, lines })) {
    for (const [label, split] of rows) {
      const row = add($(id), 'tr');
      const bar = [label, time(sum(split)), ''].map(text => add(row, 'td', {}, text))[2];
      split.forEach((part, cause) => add(bar, 'span', {
        style: `width: ${99.9 * part / sum(rows[0][1])}%; background: ${colour(cause)}`,
        title: `${trace.causes[cause]}: ${time(part)}`,
      }));
    }
  }
}

function drawHeatMap() {
  const { group, cells } = trace.heat, measure = $('measure').value, count = Math.ceil(trace.size / group);
  const [left, top, width] = [56, 36, 290], side = width / count, svg = canvas('heat', 356, 352);
  const most = Math.max(1, ...cells.map(cell => cell[measure]));
  const ranks = at => group > 1 ? `ranks ${at * group}-${Math.min(trace.size, (at + 1) * group) - 1}` : `rank ${at}`;
  add(svg, 'rect', { class: 'blank', x: left, y: top, width, height: width });
  add(svg, 'text', { class: 'middle', x: left + width / 2, y: 12 }, 'to rank');
  add(svg, 'text', { class: 'middle', transform: `translate(12 ${top + width / 2}) rotate(-90)` }, 'from rank');
  for (let at = 0; at < count; at += Math.ceil(count / 8)) {
    add(svg, 'text', { class: 'middle', x: left + (at + 0.5) * side, y: top - 6 }, at * group);
    add(svg, 'text', { class: 'end', x: left - 6, y: top + (at + 0.5) * side + 4 }, at * group);
  }
  for (const cell of cells) {
    const box = add(svg, 'rect', {
      class: 'cell', x: left + cell.to * side, y: top + cell.from * side, width: side * 0.97, height: side * 0.97,
      'fill-opacity': 0.12 + 0.88 * cell[measure] / most,
    });
    add(box, 'title', {}, `${ranks(cell.from)} to ${ranks(cell.to)}: ${cell.messages} messages, ${bytes(cell.bytes)}`);
    box.onclick = () => { choose(cell.slowest[1]); $('choice').scrollIntoView({ behavior: 'smooth' }); };
  }
  const scale = measure === 'bytes' ? bytes(most) : `${most} messages`;
  add(svg, 'text', { class: 'end', x: left + width, y: 346 }, `Strongest: ${scale}. Click for a cell's slowest.`);
}

function drawRails({ step, curves, changes }) {
  const [left, right, top, bottom] = [76, 1130, 24, 164], svg = canvas('rails', 1160, 186);
  const rate = count => count * 1e9 / step, duration = Math.max(1, trace.duration);
  const most = Math.max(1, ...curves.map(([, points]) => rate(Math.max(...points))));
  const x = at => left + (right - left) * Math.min(1, at / duration), y = value => bottom - (bottom - top) * value / most;
  legend('rail-names', curves.map(([name]) => name));
  for (const value of ticks(most, 4)) {
    add(svg, 'line', { class: 'rule', x1: left, x2: right, y1: y(value), y2: y(value) });
    add(svg, 'text', { class: 'end', x: left - 8, y: y(value) + 4 }, `${bytes(value)}/s`);
  }
  for (const at of ticks(duration, 10)) add(svg, 'text', { class: 'middle', x: x(at), y: bottom + 18 }, time(at));
  curves.forEach(([name, points], index) => {
    const outline = points.map((count, at) => `V${y(rate(count))}H${x((at + 1) * step)}`).join('');
    const style = `fill: ${colour(index)}; stroke: ${colour(index)}`;
    add(add(svg, 'path', { class: 'curve', d: `M${left} ${bottom}${outline}V${bottom}`, style }), 'title', {}, name);
  });
  let labelledUntil = 0;
  for (const change of changes) {
    const at = x(change.time), label = `${change.rail} ${{ rail_up: 'back', restart: 'restarted' }[change.kind] ?? change.kind}`;
    const line = add(svg, 'line', { class: `change ${change.kind}`, x1: at, x2: at, y1: top - 6, y2: bottom });
    add(line, 'title', {}, `${time(change.time)}: ${label} on rank ${change.rank}${change.peer === null ? '' : `, to rank ${change.peer}`}`);
    if (at - 50 > labelledUntil) {
      add(svg, 'text', { class: `middle ${change.kind === 'rail_up' ? 'strong' : 'alarm'}`, x: at, y: top - 11 }, label);
      labelledUntil = at + 50;
    }
  }
}

// Messages are sorted by source, destination and number, in blocks of which only one is parsed at a time.
const compare = (a, b) => a[0] - b[0] || a[1] - b[1] || a[2] - b[2];
const shown = { block: -1, rows: [], row: 0 };

function open(block) {
  if (block !== shown.block) Object.assign(shown, { block, rows: read(`block-${block}`) });
}

function choose(id) {
  open(Math.max(0, trace.blocks.findLastIndex(first => compare(first, id) <= 0)));
  shown.row = Math.max(0, shown.rows.findLastIndex(row => compare(row[0], id) <= 0));
  if (compare(shown.rows[shown.row][0], id) === 0) return drawMessage();
  $('message').textContent = `The trace has no message number ${id[2]} from rank ${id[0]} to rank ${id[1]}.`;
  canvas('sequence', 1160, 1);
  $('more').hidden = true;
}

function move(by) {
  if (shown.rows[shown.row + by]) shown.row += by;
  else if (trace.blocks[shown.block + by]) {
    open(shown.block + by);
    shown.row = by > 0 ? 0 : shown.rows.length - 1;
  }
  drawMessage();
}

/** A row as steps in time. A step's ends are a side, 0 for the sender's, and an actor. */
function unpack([[source, destination, number], tag, length, zero, [send, arrived, receive], deliveries, marks]) {
  const name = index => trace.names[index], on = rail => rail === null ? '' : ` on ${name(rail)}`;
  const steps = deliveries.map(([at, side, from, to, kind, rail]) =>
    ({ at, from: [side, trace.actors[from]], to: [side, trace.actors[to]], label: name(kind) + on(rail) }));
  const inbound = step => step.from[0] === 1 && step.from[1] === 'Transport' && step.to[1] === 'Endpoint';
  for (const step of steps.filter(step => inbound(step) && step.label.match(/^(Datagrams|Frames)/))) {
    steps.unshift({ at: step.at, from: [0, 'Transport'], to: step.from, label: 'arrives', wire: true });
  }
  if (arrived !== null && !steps.some(step => step.to[1] === 'Matcher')) {
    steps.push({ at: arrived, from: [0, 'Endpoint'], to: [1, 'Matcher'], label: 'arrives', wire: true });
  }
  [[send, 'Endpoint'], [receive, 'Matcher']].forEach(([operation, actor], side) => {
    if (!operation) return;
    const [call, , start, end, ending] = operation, label = ['completes', 'is cancelled', 'fails'][ending];
    steps.unshift({ at: start, from: [side, 'Program'], to: [side, actor], label: name(call) });
    if (label) steps.push({ at: end, from: [side, actor], to: [side, 'Program'], label: `${side ? 'receive' : 'send'} ${label}` });
  });
  for (const [at, kind, rail] of marks) {
    steps.push({ at, from: [0, 'Endpoint'], to: [0, 'Endpoint'], label: kind.replace('_', ' ') + on(rail), mark: true });
  }
  const call = (operation, rank) => operation ? `${name(operation[0])} at ${name(operation[1])} on rank ${rank}` : `rank ${rank}`;
  const caption = `${bytes(length)}${tag === null ? '' : ` with tag ${tag}`}, sent at ${time(zero)}, from ` +
    `${call(send, source)} to ${call(receive, destination)}.${receive ? '' : ' No receive of it was recorded.'}` +
    (deliveries.length ? '' : ' Its deliveries between actors were dropped; TWINRAIL_TRACE_LIMIT keeps more.');
  return { id: { source, destination, number }, caption, steps: steps.sort((a, b) => a.at - b.at) };
}

function drawMessage(limit = 40) {
  const { id, caption, steps } = unpack(shown.rows[shown.row]);
  for (const [name, value] of Object.entries(id)) $('choice').elements[name].value = value;
  $('message').textContent = caption;

  const hidden = Math.max(0, steps.length - limit);
  const rows = steps.toSpliced(limit * 3 / 4, hidden, ...(hidden ? [null] : []));
  Object.assign($('more'), { hidden: !hidden, textContent: 'Show more steps', onclick: () => drawMessage(limit * 4) });
  const used = new Set(steps.flatMap(step => [`${step.from}`, `${step.to}`]));
  const order = ['Program', 'Matcher', 'Endpoint', 'VfragSupervisor', 'Vfrag', 'Transport'];
  const columns = [...order.map(actor => [0, actor]), ...order.toReversed().map(actor => [1, actor])].filter(it => used.has(`${it}`));
  const x = end => 90 + 1070 * (columns.findIndex(column => `${column}` === `${end}`) + 0.5) / columns.length;
  const height = 58 + 22 * rows.length, svg = canvas('sequence', 1160, height);
  for (const column of columns) {
    add(svg, 'text', { class: 'middle', x: x(column), y: 16 }, `rank ${column[0] ? id.destination : id.source}`);
    add(svg, 'text', { class: 'middle strong', x: x(column), y: 32 }, column[1]);
    add(svg, 'line', { class: 'rule', x1: x(column), x2: x(column), y1: 38, y2: height });
  }
  rows.forEach((step, index) => {
    const y = 62 + 22 * index;
    if (!step) return add(svg, 'text', { class: 'middle halo', x: 625, y }, `… ${hidden} more steps …`);
    const [from, to] = [x(step.from), x(step.to)], back = from < to ? -7 : 7;
    add(svg, 'text', { class: 'end', x: 70, y: y + 4 }, time(step.at));
    if (from !== to) add(svg, 'path', { class: step.wire ? 'arrow wire' : 'arrow', d: `M${from} ${y}H${to}` });
    if (from !== to) add(svg, 'path', { class: 'arrow', d: `M${to + back} ${y - 3}L${to} ${y}L${to + back} ${y + 3}` });
    add(svg, 'text', { class: `step middle halo ${step.mark ? 'alarm' : 'strong'}`, x: (from + to) / 2, y: y - 5 }, step.label);
  });
}

drawSummary(trace.summary);
drawHeatMap();
drawRails(trace.rails);
$('measure').onchange = drawHeatMap;
if (trace.slowest.length) {
  $('choice').onsubmit = event => {
    event.preventDefault();
    choose(['source', 'destination', 'number'].map(name => Number($('choice').elements[name].value)));
  };
  $('previous').onclick = () => move(-1);
  $('next').onclick = () => move(1);
  $('slowest').append('Slowest, once both sides were ready:');
  for (const [latency, id] of trace.slowest) {
    add($('slowest'), 'button', {}, `${id[0]}>${id[1]}#${id[2]} ${time(latency)}`).onclick = () => choose(id);
  }
  choose(trace.slowest[0][1]);
} else {
  $('choice').remove();
  $('message').textContent = 'The trace has no messages.';
}
