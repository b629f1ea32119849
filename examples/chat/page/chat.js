/* global document, location, history, EventSource */

const $ = (selector, root = document) => root.querySelector(selector);

// The chat's name is in the address, so a reload or a second tab finds the same mailbox.
if (!/^#[\w-]{1,64}$/.test(location.hash)) history.replaceState(null, '', `#${crypto.randomUUID()}`);
const chat = `/chats/${location.hash.slice(1)}`;

const turns = new Map(); // the element of each turn, by its prompt's offset
const unfinished = new Set();
const running = () => Math.min(...unfinished);

function elementOf(turn) {
  if (!turns.has(turn)) {
    const element = $('#turn').content.firstElementChild.cloneNode(true);
    const later = Math.min(...[...turns.keys()].filter((other) => other > turn));
    $('#turns').insertBefore(element, turns.get(later) ?? null);
    turns.set(turn, element);
    unfinished.add(turn);
  }
  return turns.get(turn);
}

function note(element, text) {
  $('.notes', element).appendChild(document.createElement('li')).textContent = text;
}

function endThrough(last, state) {
  for (const turn of unfinished) {
    if (turn > last) continue;
    unfinished.delete(turn);
    $('.state', turns.get(turn)).textContent = state;
  }
}

// This shows every event as it comes. It is the broker that keeps out late and repeated tokens.
function show({ kind, turn, text }) {
  // A stop from a shell may name an offset that is no turn's.
  const element = kind === 'stopped' ? null : elementOf(turn);
  const isOpen = unfinished.has(turn);
  if (kind === 'prompt') $('.prompt', element).textContent = text;
  if (kind === 'token') $('.reply', element).append(text);
  if (kind === 'hint') note(element, `${isOpen ? 'Steered' : 'Too late to steer'}: ${text}`);
  if (kind === 'done') endThrough(turn, 'Done');
  if (kind === 'stopped') endThrough(turn, 'Stopped');
  if (kind === 'start' && isOpen) {
    endThrough(turn - 1, 'Failed'); // any that is still open has used up its attempts
    if (element.dataset.worker) note(element, `Taken over from ${element.dataset.worker}`);
    element.dataset.worker = text;
    $('.state', element).textContent = `Writing: ${text}`;
  }
  $('#steer').disabled = $('#stop').disabled = unfinished.size === 0;
}

function report(problem) {
  $('#problem').textContent = problem;
}

async function post(action, body) {
  try {
    const response = await fetch(`${chat}/${action}`, { method: 'POST', body: JSON.stringify(body) });
    report(response.ok ? '' : await response.text());
    return response.ok;
  } catch {
    report('The server does not answer.');
    return false;
  }
}

const events = new EventSource(`${chat}/events`);
events.onmessage = (message) => show(JSON.parse(message.data));
events.onerror = () => report('Reconnecting…');
events.onopen = () => report('');

$('#stop').onclick = () => post('stop', { turn: running() });
$('form').onsubmit = async (event) => {
  event.preventDefault();
  const action = event.submitter.value;
  const text = $('#text').value;
  $('#text').value = '';
  if (!(await post(action, action === 'steer' ? { turn: running(), text } : { text }))) $('#text').value ||= text;
};
