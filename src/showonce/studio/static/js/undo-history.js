// Undo and redo over immutable states.

export class UndoHistory {
  #past = [];
  #future = [];
  #committed;

  constructor(state, onChange) {
    this.state = this.#committed = state;
    this.onChange = onChange;
  }

  get canUndo() {
    return this.#past.length > 0;
  }

  get canRedo() {
    return this.#future.length > 0;
  }

  /** During a drag: displayed, but not yet an undo step. */
  preview(changes) {
    this.state = { ...this.#committed, ...changes };
    this.onChange();
  }

  cancel() {
    this.#setCommitted(this.#committed);
  }

  /** Adds one undo step with `changes` and the current preview. */
  commit(changes = {}) {
    const next = { ...this.state, ...changes };
    if (JSON.stringify(next) === JSON.stringify(this.#committed)) return;
    this.#past.push(this.#committed);
    this.#future = [];
    this.#setCommitted(next);
  }

  /** Applies `changes` without adding an undo step. */
  amend(changes) {
    this.#setCommitted({ ...this.#committed, ...changes });
  }

  mapStates(change) {
    [this.#past, this.#future] = [this.#past.map(change), this.#future.map(change)];
    this.#setCommitted(change(this.#committed));
  }

  undo() {
    this.#moveState(this.#past, this.#future);
  }

  redo() {
    this.#moveState(this.#future, this.#past);
  }

  #moveState(from, to) {
    if (!from.length) return;
    to.push(this.#committed);
    this.#setCommitted(from.pop());
  }

  #setCommitted(state) {
    this.state = this.#committed = state;
    this.onChange();
  }
}
