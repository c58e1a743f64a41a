/** Markup that is safe to put in a page. */
export class Markup {
  constructor(readonly text: string) {}
}

type Insert = Markup | string | number | readonly Insert[];

function render(insert: Insert): string {
  if (insert instanceof Markup) return insert.text;
  if (typeof insert === "object") return insert.map(render).join("");
  return String(insert).replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}

/** A template in which whatever is not itself Markup stays text. */
export function html(strings: TemplateStringsArray, ...inserts: Insert[]): Markup {
  return new Markup(String.raw({ raw: strings }, ...inserts.map(render)));
}
