// Elements are created only here, from text nodes and properties, so that a name is never parsed as markup.

const flattenChildren = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** h("p.note", {title: "..."}, children...) */
export function h(spec, properties = {}, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  element.append(...flattenChildren(children));
  return Object.assign(element, properties);
}

export function createSvgElement(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...flattenChildren(children));
  return element;
}

export function setChildren(element, ...children) {
  element.replaceChildren(...flattenChildren(children));
}

const renderedKeys = new WeakMap();

/** Rebuilds only when `content` differs, since a rebuild loses the focus and any click in progress. */
export function updateChildren(element, content, build) {
  const key = JSON.stringify(content);
  if (renderedKeys.get(element) !== key) setChildren(element, build());
  renderedKeys.set(element, key);
}
