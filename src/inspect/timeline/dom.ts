// The little of the DOM that the viewer uses. TypeScript's own DOM library would change the types of all the Node code.

export interface Pointer {
  readonly offsetX: number;
  readonly offsetY: number;
  readonly clientX: number;
  readonly clientY: number;
  readonly deltaX: number;
  readonly deltaY: number;
  readonly buttons: number;
  readonly key: string;
  preventDefault(): void;
}

export interface Element {
  textContent: string;
  hidden: boolean;
  readonly checked: boolean;
  readonly clientWidth: number;
  readonly clientHeight: number;
  readonly style: Record<string, string>;
  addEventListener(type: string, listener: (event: Pointer) => void, options?: { passive: boolean }): void;
}

export interface Canvas extends Element {
  width: number;
  height: number;
  getContext(kind: "2d"): Pen;
}

export interface Pen {
  fillStyle: string;
  strokeStyle: string;
  font: string;
  textBaseline: string;
  scale(x: number, y: number): void;
  fillRect(x: number, y: number, width: number, height: number): void;
  fillText(text: string, x: number, y: number): void;
  measureText(text: string): { readonly width: number };
  beginPath(): void;
  moveTo(x: number, y: number): void;
  lineTo(x: number, y: number): void;
  stroke(): void;
  fill(): void;
}

export interface Window extends Pick<Element, "addEventListener"> {
  readonly document: { title: string; getElementById(id: string): Element };
  readonly devicePixelRatio: number;
  readonly innerWidth: number;
  readonly innerHeight: number;
}
