// Elements are only ever built from nodes and text, so no string is read as HTML.

export const byId = (id) => document.getElementById(id);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") {
      // The page's policy forbids the attribute.
      for (const [property, setting] of Object.entries(value)) element.style.setProperty(property, setting);
    } else if (typeof value === "function") {
      element[name] = value;
    } else if (value !== false && value != null) {
      element.setAttribute(name, value === true ? "" : value);
    }
  }
  element.append(...children.flat().filter(Boolean));
  return element;
}

// Children may come in lists. Those that are false or empty are left out.
export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const button = (label, onclick) => html("button", { type: "button", class: "quiet", onclick }, label);

// Browsers have a clipboard only for pages from this machine or over TLS.
export function copyButton(text) {
  if (!isSecureContext) return null;
  return button("Copy", async ({ target }) => {
    await navigator.clipboard.writeText(text);
    target.textContent = "Copied";
    setTimeout(() => (target.textContent = "Copy"), 1500);
  });
}

// Enter submits its form, and Shift+Enter begins a line.
export function submitOnEnter(textarea) {
  textarea.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    textarea.form.requestSubmit();
  });
}
