// What the console's pages gain from a script: the theme, copy buttons, live updates and
// charts. It never builds markup from text. Every page works without it.
/* global document, location, matchMedia, getSelection, DOMParser, Node */
'use strict';

const root = document.documentElement;
const byID = (id) => document.getElementById(id);

// Storage may be turned off or full, and nothing here depends on it.
function recall(storage, key) {
  try {
    return JSON.parse(globalThis[storage].getItem(key));
  } catch {
    return null;
  }
}

function remember(storage, key, value) {
  try {
    globalThis[storage].setItem(key, JSON.stringify(value));
  } catch {
    // It lasts as long as the page, then.
  }
}

function switchTheme() {
  const isDark = root.dataset.theme ? root.dataset.theme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
  root.dataset.theme = isDark ? 'light' : 'dark';
  remember('localStorage', 'cubby theme', root.dataset.theme);
}

async function copy(button) {
  const source = byID(button.dataset.copy);
  let copied = true;
  try {
    await navigator.clipboard.writeText(source.textContent);
  } catch {
    // A page without TLS has no clipboard, unless it is on loopback.
    getSelection().selectAllChildren(source);
    copied = document.execCommand('copy');
  }
  button.textContent = copied ? 'Copied' : 'Selected';
  setTimeout(() => (button.textContent = 'Copy'), 3000);
}

// patch makes a node like its fresh twin in place, so that focus and selection survive. A row
// keeps its data-key for life, so a button never comes to act on another row.
function patch(node, fresh) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== fresh.nodeValue) node.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  const kind = (child) => `${child.nodeName} ${child.dataset?.key}`;
  const spare = new Map();
  for (const child of node.childNodes) {
    spare.set(kind(child), [...(spare.get(kind(child)) ?? []), child]);
  }
  const children = [...fresh.childNodes].map((child) => {
    const twin = spare.get(kind(child))?.shift();
    if (twin) patch(twin, child);
    return twin ?? child;
  });
  for (const child of [...spare.values()].flat()) child.remove();
  // Moving an element takes its focus away, so only the text between elements gives way.
  children.forEach((child, i) => {
    while (child.parentNode === node && child.nodeType === Node.ELEMENT_NODE && node.childNodes[i].nodeType === Node.TEXT_NODE) {
      node.childNodes[i].remove();
    }
    if (node.childNodes[i] !== child) node.insertBefore(child, node.childNodes[i] ?? null);
  });
}

// follow fetches the page again for as long as it is shown and its session lasts.
function follow(source, onUpdate) {
  const lamp = byID('live');
  const every = Number(document.querySelector('[data-every]')?.dataset.every ?? 2000);
  const show = (state) => {
    lamp.dataset.state = state;
    lamp.textContent = { live: 'Live', paused: 'Paused', retrying: 'Reconnecting' }[state];
  };
  const isPaused = () => lamp.dataset.state === 'paused';
  lamp.addEventListener('click', () => show(isPaused() ? 'live' : 'paused'));

  // Rows stand still while the pointer is on its way to one of their buttons.
  let movedAt = -Infinity;
  document.addEventListener('pointermove', () => (movedAt = performance.now()));
  const isAimedAt = (part) => performance.now() - movedAt < 3000 && part.querySelector('tr:hover button');

  async function refresh() {
    const reply = await fetch(source, { headers: { 'Cubby-Live': '1' }, signal: AbortSignal.timeout(15000) });
    if ([401, 403, 404].includes(reply.status)) {
      location.replace(source); // which says why, or asks to sign in
      return false;
    }
    if (!reply.ok) throw new Error(reply.statusText);
    const page = new DOMParser().parseFromString(await reply.text(), 'text/html');
    if (isPaused()) return true;
    for (const part of document.querySelectorAll('[data-live]')) {
      const fresh = page.getElementById(part.id);
      if (fresh && !isAimedAt(part)) patch(part, fresh);
    }
    show('live');
    onUpdate();
    return true;
  }

  async function tick() {
    try {
      if (!document.hidden && !isPaused() && !(await refresh())) return;
    } catch {
      if (!isPaused()) show('retrying');
    }
    setTimeout(tick, every);
  }
  setTimeout(tick, every);
}

// The charts show what this tab has seen of a topic's counters. Times are in milliseconds.
const chartSpan = { least: 30_000, most: 300_000, gap: 20_000 };
const plot = { left: 48, right: 356, top: 10, bottom: 130 };

// Each series is a value from a sample and the one before it, or NaN.
const growth = (name, a, b) => (a && b.at - a.at < chartSpan.gap && b[name] >= a[name] ? b[name] - a[name] : NaN);
const rate = (name) => (a, b) => (1000 * growth(name, a, b)) / (b.at - a?.at);
const mean = (sum, count) => (a, b) => growth(sum, a, b) / 1000 / growth(count, a, b);
const series = {
  sent: rate('sent'),
  delivered: rate('delivered'),
  acked: rate('acked'),
  backlog: (_, b) => b.backlog,
  inFlight: (_, b) => b.inFlight,
  waited: mean('waited', 'delivered'),
  worked: mean('worked', 'acked'),
};

const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });

function amount(value, unit) {
  if (!Number.isFinite(value)) return '–';
  if (unit !== 'ms') return compact.format(value);
  return value < 1000 ? `${compact.format(value)} ms` : `${compact.format(value / 1000)} s`;
}

function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 4, 6, 8, 10].find((step) => step * power >= value);
}

function draw(chart, samples) {
  const { unit } = chart.dataset;
  const now = samples.at(-1).at;
  const span = Math.max(now - samples[0].at, chartSpan.least);
  const outputs = [...chart.querySelectorAll('output')];
  const values = outputs.map((output) => samples.map((sample, i) => series[output.dataset.series](samples[i - 1], sample)));
  const top = roundUp(Math.max(2, ...values.flat().filter(Number.isFinite)));
  chart.querySelector('.top').textContent = amount(top, unit);
  chart.querySelector('.middle').textContent = amount(top / 2, unit);
  chart.querySelector('.start').textContent = `${Math.round(span / 1000)}s ago`;

  const lines = chart.querySelector('.lines');
  values.forEach((line, n) => {
    outputs[n].textContent = amount(line.at(-1), unit);
    const steps = line.map((value, i) => {
      if (!Number.isFinite(value)) return '';
      const x = plot.right - ((now - samples[i].at) / span) * (plot.right - plot.left);
      const y = plot.bottom - (value / top) * (plot.bottom - plot.top);
      const joins = Number.isFinite(line[i - 1]) && samples[i].at - samples[i - 1].at < chartSpan.gap;
      return `${joins ? 'L' : 'M'}${x.toFixed(1)} ${y.toFixed(1)}h0`; // h0 makes a lone point a dot
    });
    const path = lines.children[n] ?? lines.appendChild(document.createElementNS(lines.namespaceURI, 'path'));
    path.setAttribute('class', 'line');
    path.setAttribute('d', steps.join(''));
  });
}

// charts returns the function that takes a sample and draws.
function charts() {
  const figures = byID('figures');
  if (!figures) return () => {};
  const key = ['cubby samples', byID('whoami')?.textContent, byID('topic-name').textContent, byID('topic-created').textContent].join(' ');
  let samples = recall('sessionStorage', key) ?? [];
  return () => {
    const sample = Object.fromEntries(Object.entries(figures.dataset).map(([name, value]) => [name, Number(value)]));
    samples = [...samples.filter(({ at }) => at < sample.at && sample.at - at <= chartSpan.most), sample];
    remember('sessionStorage', key, samples);
    for (const chart of document.querySelectorAll('.chart')) draw(chart, samples);
  };
}

// These two come before the first paint.
root.classList.add('script');
const theme = recall('localStorage', 'cubby theme');
if (theme) root.dataset.theme = theme;

document.addEventListener('click', ({ target }) => {
  if (target.closest('#theme')) switchTheme();
  if (target.matches('[data-copy]')) copy(target);
  if (target.id === 'select-all') {
    for (const box of target.form.querySelectorAll('[name=group]')) box.checked = target.checked;
  }
});

document.addEventListener('keydown', (event) => {
  const search = document.querySelector('[type=search]');
  if (event.key === '/' && search && !event.ctrlKey && !event.metaKey && !event.target.matches('input, textarea, select')) {
    event.preventDefault();
    search.select();
    search.focus();
  }
});

document.addEventListener('DOMContentLoaded', () => {
  const retry = document.querySelector('[data-retry]');
  if (retry) location.replace(retry.dataset.retry);
  const update = charts();
  update();
  const { source } = byID('main').dataset;
  if (source) follow(source, update);
});
