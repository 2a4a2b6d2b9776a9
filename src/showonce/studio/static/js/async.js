export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/**
 * Runs `task` one call at a time, merging calls made meanwhile into one rerun, so a slider never queues requests.
 * `task` receives a function that returns whether a newer call has superseded it.
 */
export function coalesceCalls(task) {
  let running = null;
  let isRerunRequested = false;
  async function runUntilIdle() {
    while (isRerunRequested) {
      isRerunRequested = false;
      try {
        await task(() => isRerunRequested);
      } catch (error) {
        if (!isRerunRequested) throw error;
      }
    }
  }
  return () => {
    isRerunRequested = true;
    running ??= runUntilIdle().finally(() => (running = null));
    return running;
  };
}
