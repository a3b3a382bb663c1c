// Says which of a form's fields apply to its values.
//
// In data-when="trigger=daily,weekly agent!=script | cloud=on", every condition must hold on one side of a bar.
import { $, $$ } from "./dom.js";
import { controlsOf } from "./form_values.js";

/** The events that polling or GitHub's catalog offers, each with its filters. */
export function offeredEvents(form, values) {
  const { known, polled } = $("#events", form).dataset;
  return JSON.parse(values.cloud ? ($("[data-offered]", form)?.dataset.offered ?? known) : polled);
}

/** Returns a function that tests conditions against these values. `filter` stands for the ticked events' filters. */
export function judgeOf(form, values) {
  const filters = values.events && { ...JSON.parse($("#events", form).dataset.known), ...offeredEvents(form, values) };
  const all = { ...values, filter: values.events?.flatMap((event) => filters[event]) };
  const holds = (condition) => {
    const [, name, not, wanted] = condition.match(/^([\w.]+)(!?)=(.*)$/);
    return wanted.split(",").some((value) => all[name]?.includes(value)) !== Boolean(not);
  };
  return (conditions) => !conditions || conditions.split(" | ").some((side) => side.split(" ").every(holds));
}

export function namesThatApply(form, values, names) {
  const isMet = judgeOf(form, values);
  const unmet = $$("[data-when]", form).filter((part) => !isMet(part.dataset.when));
  return names.filter((name) => !unmet.some((part) => part.contains(controlsOf(form, name)[0] ?? null)));
}
