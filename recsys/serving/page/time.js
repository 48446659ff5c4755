// The request time. A history model takes any time, and the slider counts days from the end of
// its log. A session model takes the wait after the last click, and the slider counts seconds.

import { $ } from "./dom.js";

const SECOND = 1000;
const CLICK_GAP = 30 * SECOND;
const DAY = 86_400 * SECOND;

let takes, logEnd;
let isSet = false; // Until it is, the server chooses the time.

const iso = (time) => new Date(time).toISOString();
const count = (number, unit) => `${number} ${unit}${number === 1 ? "" : "s"}`;
const typedTime = () => Date.parse(`${$("at").value}Z`);

export function setUpTime(model, onChange) {
  takes = model.takes;
  logEnd = model.log_end ? Date.parse(model.log_end) : Date.now();
  $("time-field").hidden = !takes.at;
  $("at-field").hidden = !takes.at_alone;
  Object.assign($("time"), takes.at_alone ? { min: -90, max: 90, step: 1 } : { min: 0, max: 600, step: 10 });

  function change(isChosen) {
    isSet = isChosen;
    if (!isSet) [$("time").value, $("at").value] = [0, ""];
    $("time").ariaValueText = $("time-text").textContent = inWords();
    onChange();
  }
  $("time").oninput = () => {
    // The field has whole minutes, so this rounds up: day 0 comes after the log's last row.
    if (takes.at_alone) $("at").value = iso(logEnd + $("time").value * DAY + 60 * SECOND).slice(0, 16);
    change(true);
  };
  $("at").onchange = () => {
    if (Number.isNaN(typedTime())) return; // It is half typed.
    $("time").value = Math.round((typedTime() - logEnd) / DAY);
    change(true);
  };
  $("time-reset").onclick = () => change(false);
  change(false);
}

/** The request's `at`, and the `times` of a session of so many clicks, where they are needed. */
export function timeFields(clicks) {
  if (!isSet) return {};
  if (takes.at_alone) return Number.isNaN(typedTime()) ? {} : { at: iso(typedTime()) };
  if (!clicks) return {};
  const times = Array.from({ length: clicks }, (_, n) => iso(logEnd - (clicks - 1 - n) * CLICK_GAP));
  return { times, at: iso(logEnd + $("time").value * SECOND) };
}

function inWords() {
  if (!isSet) return "The model's default";
  if (!takes.at_alone) return `${$("time").value} s after the last click. Clicks are 30 s apart.`;
  const days = Math.round((typedTime() - logEnd) / DAY);
  if (!days) return "At the log's end";
  return `${count(Math.abs(days), "day")} ${days < 0 ? "before" : "after"} the log's end`;
}
