// Views return plain descriptions of elements, and `patch` brings the page into line with them.
// Text only ever goes in as text nodes, so no name can become markup.
const SVG_TAGS = new Set(["svg", "g", "image", "rect", "path", "polygon", "polyline", "circle", "text"]);
const described = new WeakMap(); // each node's key and properties at the last patch

export const h = (tag, properties = {}, ...children) => ({ tag, properties, children });

export function patch(parent, children) {
  const spare = new Map([...parent.childNodes].map((node) => [described.get(node)?.key ?? node, node]));
  const [counts, shown] = [new Map(), children.flat(Infinity).filter((child) => child || child === 0)];
  const nodes = shown.map((child) => {
    const kind = `${child.tag} ${child.properties?.key ?? child.properties?.name}`;
    const key = `${kind} ${counts.set(kind, (counts.get(kind) ?? 0) + 1).get(kind)}`;
    const node = spare.get(key) ?? create(child.tag);
    spare.delete(key);
    update(node, child, key);
    return node;
  });
  for (const node of spare.values()) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function create(tag) {
  if (!tag) return document.createTextNode("");
  return SVG_TAGS.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
}

function update(node, child, key) {
  const [before, { properties = {}, children }] = [described.get(node)?.properties ?? {}, child];
  described.set(node, { key, properties });
  if (!child.tag) return node.data === String(child) || (node.data = child);
  patch(node, children);
  for (const name of Object.keys({ ...before, ...properties })) {
    const value = properties[name];
    // Only a value that has changed is set, so that what is being typed stays.
    if (value === before[name] || name === "key" || name === "ref") continue;
    if (name.startsWith("on") || name === "value") node[name] = value ?? (name === "value" ? "" : null);
    else if (value === false || value == null) node.removeAttribute(name);
    else node.setAttribute(name, value === true ? "" : value);
  }
  properties.ref?.(node);
}
