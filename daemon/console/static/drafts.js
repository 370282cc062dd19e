// What an operator has typed and not sent outlives a refresh, a visit elsewhere and a new login.
import { all } from "./page.js";

const FIELDS = "form[data-api] :is(input, select)[id]";
const isChoice = (field) => field.type === "radio";
const keyOf = (field) => [document.body.dataset.user, field.form.dataset.api, field.id].join(" ");
// A draft may name a mode that has since left the config.
const offers = (field, value) => !field.options || [...field.options].some((it) => it.value === value);

function isEdited(field) {
  if (isChoice(field)) return field.checked;
  if (field.options) return !field.selectedOptions[0].defaultSelected;
  return field.value.trim() !== field.defaultValue;
}

function markEdits() {
  for (const field of all(FIELDS)) field.classList.toggle("edited", isEdited(field));
}

export function restoreDrafts() {
  for (const field of all(FIELDS)) {
    const draft = sessionStorage.getItem(keyOf(field));
    if (draft !== null && isChoice(field)) field.checked = true;
    else if (draft !== null && offers(field, draft)) field.value = draft;
  }
  markEdits();
}

function dropDrafts(form) {
  for (const field of all(FIELDS, form)) sessionStorage.removeItem(keyOf(field));
}

// The form is found by its address, since a refresh may have renewed it while it was being sent.
export function noteSent(api) {
  for (const form of all("form").filter((it) => api && it.dataset.api === api)) {
    dropDrafts(form);
    if (!form.matches(".rename")) form.reset();
  }
  markEdits();
}

// Runs `replace`, which renews a part of the page. A box that has been typed in keeps its text and
// its cursor, and any other shows what is stored now.
export function keepingDrafts(part, replace) {
  const boxes = all("input[id]", part).filter((it) => it.type === "text" && isEdited(it));
  const focused = document.activeElement;
  replace();
  for (const box of boxes) {
    const fresh = document.getElementById(box.id);
    if (!fresh) continue;
    box.defaultValue = fresh.defaultValue;
    fresh.replaceWith(box);
    if (!isEdited(box)) sessionStorage.removeItem(keyOf(box));
  }
  restoreDrafts();
  if (focused?.id) document.getElementById(focused.id)?.focus({ preventScroll: true });
}

addEventListener("input", ({ target }) => {
  if (!target.matches(FIELDS)) return;
  dropDrafts(target.form);
  for (const field of all(FIELDS, target.form).filter(isEdited)) {
    sessionStorage.setItem(keyOf(field), field.value);
  }
  markEdits();
});
