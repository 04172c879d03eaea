// Runs a job on WebGPU. The types are the JSON form of those in src/job.rs.

/**
 * @typedef {{ buffer: number, offset: number, size: number }} Span
 * @typedef {{ set: number, binding: number, kind: keyof typeof BINDING_TYPES, ranges: Span[] }} Binding
 * @typedef {{ pipeline: number, bindings: Binding[], workgroups: [number, number, number], timed: boolean }} Dispatch
 * @typedef {{ Dispatch: Dispatch[] } | { Copy: { from: Span, to: Span } } | { Read: Span }
 *   | { Repeat: { count: number, commands: Command[] } }} Command
 * @typedef {[id: number, value: Record<string, number | boolean>]} Override
 * @typedef {{ shader: { Wgsl: string }, entry_point: string, constants: Override[] }} Pipeline
 * @typedef {{ contents: [head: string, size: number] }} Contents
 * @typedef {{ pipelines: Pipeline[], buffers: Contents[], commands: Command[] }} Job
 * @typedef {{ reads: Uint8Array[], nanoseconds: number[] }} Output
 */

const BINDING_TYPES = /** @type {const} */ ({
  Storage: "storage",
  ReadOnlyStorage: "read-only-storage",
  Uniform: "uniform",
});
const KEPT_PIPELINES = 8;
const BATCH_COMMANDS = 512;

/** Why a job gave no output. */
export class Stop extends Error {
  /** @param {"Rejected" | "Unsupported" | "DeviceLost" | "Malformed"} kind @param {string} message */
  constructor(kind, message) {
    super(message);
    this.kind = kind;
  }
}

/** @param {string} text */
export function fromBase64(text) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = letters.charCodeAt(at);
  return bytes;
}

/** @param {number} size */
const padded = (size) => Math.ceil(size / 4) * 4;

/** After the head, a buffer repeats the head's last four bytes. @param {Contents} buffer */
function unpack({ contents: [text, size] }) {
  const head = fromBase64(text);
  const bytes = new Uint8Array(padded(size));
  bytes.set(head);
  const start = head.length - 4;
  for (let end = head.length; end < size; end += end - start) bytes.subarray(0, size).copyWithin(end, start, end);
  return bytes;
}

/**
 * The commands in the order of their execution.
 * @param {Command[]} commands
 * @returns {Generator<Dispatch | { Copy: { from: Span, to: Span } } | { Read: Span }>}
 */
function* unroll(commands) {
  for (const command of commands) {
    if ("Repeat" in command) {
      for (let round = 0; round < command.Repeat.count; round++) yield* unroll(command.Repeat.commands);
    } else if ("Dispatch" in command) {
      yield* command.Dispatch;
    } else {
      yield command;
    }
  }
}

/** @param {Binding[]} bindings @returns {Binding[][]} */
function bySet(bindings) {
  const length = Math.max(-1, ...bindings.map(({ set }) => set)) + 1;
  return Array.from({ length }, (_, index) => bindings.filter(({ set }) => set === index));
}

/** WebGPU tells a device's limit from another fault only in words. @param {string} message */
const isPastLimit = (message) => /exceed|larger than the max|limit \(|limit of/i.test(message);

async function describeBrowser() {
  /** @typedef {{ getHighEntropyValues(hints: string[]): Promise<{ fullVersionList?: { brand: string, version: string }[] }> }} Hints */
  const hints = await /** @type {{ userAgentData?: Hints }} */ (navigator).userAgentData?.getHighEntropyValues([
    "fullVersionList",
  ]);
  const chromium = hints?.fullVersionList?.find(({ brand }) => brand === "Chromium");
  if (chromium) return { browser: "Chromium", version: chromium.version };
  const [, token = "", version = ""] = navigator.userAgent.match(/(Firefox|Chrome|Version)\/([\d.]+)/) ?? [];
  return { browser: { Firefox: "Firefox", Chrome: "Chromium" }[token] ?? "WebKit", version };
}

export class Runner {
  /** @type {Map<string, GPUComputePipeline>} */
  #pipelines = new Map();
  /** Settles when the device is lost. @type {Promise<Stop>} */
  #loss;
  isLost = false;

  /** @param {GPUAdapter} adapter @param {GPUDevice} device */
  constructor(adapter, device) {
    this.adapter = adapter;
    this.device = device;
    this.#loss = device.lost.then(({ message }) => {
      this.isLost = true;
      return new Stop("DeviceLost", message);
    });
  }

  /** Opens the browser's device, with all that it can do. */
  static async open() {
    if (!navigator.gpu) {
      throw new Error(
        isSecureContext ? "This browser has no WebGPU." : "Browsers offer WebGPU only over HTTPS or on localhost.",
      );
    }
    const adapter = await navigator.gpu.requestAdapter({ powerPreference: "high-performance" });
    if (!adapter) throw new Error("This browser offers no WebGPU device.");
    /** @type {Record<string, number>} */
    const requiredLimits = {};
    for (const name in adapter.limits) requiredLimits[name] = Reflect.get(adapter.limits, name);
    /** @type {GPUFeatureName[]} */
    const requiredFeatures = adapter.features.has("timestamp-query") ? ["timestamp-query"] : [];
    return new Runner(adapter, await adapter.requestDevice({ requiredLimits, requiredFeatures }));
  }

  async describe() {
    const { info } = this.adapter;
    const { limits } = this.device;
    return {
      name: info.description || `${info.vendor} ${info.architecture}`.trim() || "WebGPU device",
      vendor: info.vendor,
      ...(await describeBrowser()),
      platform: `${navigator.userAgent} ${Reflect.get(info, "driver") ?? ""}`,
      software: Boolean(info.isFallbackAdapter) || info.architecture === "swiftshader",
      maxInvocations: limits.maxComputeInvocationsPerWorkgroup,
      maxWorkgroupSize: [
        limits.maxComputeWorkgroupSizeX,
        limits.maxComputeWorkgroupSizeY,
        limits.maxComputeWorkgroupSizeZ,
      ],
      maxWorkgroupBytes: limits.maxComputeWorkgroupStorageSize,
      subgroupSize: info.subgroupMaxSize ?? 0,
    };
  }

  forgetPipelines() {
    this.#pipelines.clear();
  }

  /** @param {Job} job @param {() => void} [compiled] @returns {Promise<Output>} */
  async run(job, compiled) {
    /** @type {{ destroy(): void }[]} */
    const owned = [];
    try {
      const pipelines = await this.#compileAll(job);
      compiled?.();
      const [output, error] = await this.#caught(() => this.#execute(job, pipelines, owned));
      if (error) {
        const isLack = error instanceof GPUOutOfMemoryError || isPastLimit(error.message);
        throw new Stop(isLack ? "Unsupported" : "Malformed", error.message);
      }
      return await output;
    } catch (error) {
      // Whatever is in progress fails in its own way when the device goes, at times before it says so.
      const patience = error instanceof Stop ? 0 : 2000;
      throw await Promise.race([this.#loss, new Promise((resolve) => setTimeout(resolve, patience, error))]);
    } finally {
      for (const object of owned) object.destroy();
    }
  }

  /**
   * Lets `work` settle, and gives the error that the device raised meanwhile.
   * @template T @param {() => Promise<T>} work @returns {Promise<[Promise<T>, GPUError | null]>}
   */
  async #caught(work) {
    this.device.pushErrorScope("validation");
    this.device.pushErrorScope("out-of-memory");
    const result = work();
    await Promise.allSettled([result]);
    const [memory, validation] = await Promise.all([this.device.popErrorScope(), this.device.popErrorScope()]);
    return [result, memory ?? validation];
  }

  /** @param {Job} job */
  async #compileAll(job) {
    /** @type {Map<Dispatch, GPUComputePipeline>} */
    const pipelines = new Map();
    const unused = new Set(job.pipelines);
    const texts = job.pipelines.map((pipeline) => JSON.stringify(pipeline));
    for (const step of unroll(job.commands)) {
      if (!("pipeline" in step) || pipelines.has(step)) continue;
      const key = step.bindings.map(({ set, binding, kind }) => [set, binding, kind]).join() + texts[step.pipeline];
      const pipeline = this.#pipelines.get(key) ?? (await this.#compile(job.pipelines[step.pipeline], step.bindings));
      this.#pipelines.delete(key);
      this.#pipelines.set(key, pipeline);
      pipelines.set(step, pipeline);
      unused.delete(job.pipelines[step.pipeline]);
    }
    for (const key of [...this.#pipelines.keys()].slice(0, -KEPT_PIPELINES)) this.#pipelines.delete(key);
    for (const pipeline of unused) await this.#module(pipeline);
    return pipelines;
  }

  /** @param {Pipeline} pipeline */
  async #module({ shader }) {
    if (!("Wgsl" in shader)) throw new Stop("Unsupported", "spirv");
    const [module, error] = await this.#caught(async () => this.device.createShaderModule({ code: shader.Wgsl }));
    if (error) throw new Stop("Rejected", error.message.trim());
    return module;
  }

  /** @param {Pipeline} pipeline @param {Binding[]} bindings */
  async #compile(pipeline, bindings) {
    const { device } = this;
    const constants = Object.fromEntries(
      pipeline.constants.map(([id, value]) => [id, Number(Object.values(value)[0])]),
    );
    const compute = { module: await this.#module(pipeline), entryPoint: pipeline.entry_point, constants };
    /** @param {Binding} bound */
    const entry = ({ binding, kind }) => ({
      binding,
      visibility: GPUShaderStage.COMPUTE,
      buffer: { type: BINDING_TYPES[kind] },
    });
    const [made, tooLarge] = await this.#caught(async () => {
      const bindGroupLayouts = bySet(bindings).map((set) => device.createBindGroupLayout({ entries: set.map(entry) }));
      return device.createComputePipelineAsync({ layout: device.createPipelineLayout({ bindGroupLayouts }), compute });
    });
    if (tooLarge) throw new Stop("Unsupported", tooLarge.message);
    return made.catch(async (/** @type {Error} */ error) => {
      if (!(error instanceof GPUPipelineError)) throw error;
      const message = error.message.trim();
      if (error.reason === "internal") throw new Stop("Rejected", message);
      if (isPastLimit(message)) throw new Stop("Unsupported", message);
      // A shader that compiles with a layout of its own choice does not fit the job's bindings.
      const [alone] = await Promise.allSettled([device.createComputePipelineAsync({ layout: "auto", compute })]);
      const namesWrongThing = /entry point .* (doesn't|does not) exist|overridable constant/i.test(message);
      throw new Stop(alone.status === "fulfilled" || namesWrongThing ? "Malformed" : "Rejected", message);
    });
  }

  /** @param {Job} job @param {Map<Dispatch, GPUComputePipeline>} pipelines @param {{ destroy(): void }[]} owned */
  async #execute(job, pipelines, owned) {
    const { device } = this;
    const { STORAGE, UNIFORM, COPY_SRC, COPY_DST, MAP_READ, QUERY_RESOLVE } = GPUBufferUsage;
    /** @template {{ destroy(): void }} T @param {T} object */
    const own = (object) => (owned.push(object), object);
    /** @param {number} size @param {number} usage */
    const allocate = (size, usage) => own(device.createBuffer({ size: Math.max(4, padded(size)), usage }));

    const buffers = job.buffers.map((described) => {
      const buffer = allocate(described.contents[1], STORAGE | UNIFORM | COPY_SRC | COPY_DST);
      device.queue.writeBuffer(buffer, 0, unpack(described));
      return buffer;
    });
    /** @param {Binding} bound */
    const entry = ({ binding, ranges: [{ buffer, offset, size }] }) => ({
      binding,
      resource: { buffer: buffers[buffer], offset, size },
    });
    /** @type {Map<Dispatch, GPUBindGroup[]>} */
    const groups = new Map();
    for (const [dispatch, pipeline] of pipelines) {
      const sets = bySet(dispatch.bindings);
      groups.set(
        dispatch,
        sets.map((set, at) =>
          device.createBindGroup({ layout: pipeline.getBindGroupLayout(at), entries: set.map(entry) }),
        ),
      );
    }

    /** Where each read lies in the readback buffer. The timestamps come after them. @type {[number, number][]} */
    const reads = [];
    let [readBytes, timedInAll, detourBytes] = [0, 0, 16 * BATCH_COMMANDS];
    for (const step of unroll(job.commands)) {
      if ("Read" in step) {
        reads.push([readBytes, step.Read.size]);
        readBytes += padded(step.Read.size);
      } else if ("Copy" in step) {
        if (step.Copy.from.buffer === step.Copy.to.buffer) detourBytes = Math.max(detourBytes, step.Copy.from.size);
      } else if (step.timed) {
        timedInAll++;
      }
    }
    if (timedInAll > 0 && !device.features.has("timestamp-query")) throw new Stop("Unsupported", "timestamps");
    const querySet =
      timedInAll > 0 ? own(device.createQuerySet({ type: "timestamp", count: 2 * BATCH_COMMANDS })) : undefined;
    const readback = allocate(readBytes + 16 * timedInAll, MAP_READ | COPY_DST);
    // For copies within one buffer, and for resolving timestamps.
    const detour = allocate(detourBytes, COPY_SRC | COPY_DST | QUERY_RESOLVE);

    let encoder = device.createCommandEncoder();
    /** @type {GPUComputePassEncoder | undefined} */
    let pass;
    let [recorded, timed, readsDone, timestampsTo] = [0, 0, 0, readBytes];
    const endPass = () => (pass = void pass?.end());
    const submit = () => {
      endPass();
      if (querySet && timed > 0) {
        encoder.resolveQuerySet(querySet, 0, 2 * timed, detour, 0);
        encoder.copyBufferToBuffer(detour, 0, readback, timestampsTo, 16 * timed);
        timestampsTo += 16 * timed;
      }
      device.queue.submit([encoder.finish()]);
      [encoder, recorded, timed] = [device.createCommandEncoder(), 0, 0];
    };
    for (const step of unroll(job.commands)) {
      if (!("pipeline" in step) || step.timed) endPass();
      if ("Read" in step) {
        const { buffer, offset, size } = step.Read;
        encoder.copyBufferToBuffer(buffers[buffer], offset, readback, reads[readsDone++][0], padded(size));
      } else if ("Copy" in step) {
        const { from, to } = step.Copy;
        const isWithin = from.buffer === to.buffer;
        if (isWithin) encoder.copyBufferToBuffer(buffers[from.buffer], from.offset, detour, 0, padded(from.size));
        const [source, offset] = isWithin ? [detour, 0] : [buffers[from.buffer], from.offset];
        encoder.copyBufferToBuffer(source, offset, buffers[to.buffer], to.offset, padded(from.size));
      } else {
        const pair = querySet && { querySet, beginningOfPassWriteIndex: 2 * timed, endOfPassWriteIndex: 2 * timed + 1 };
        pass ??= encoder.beginComputePass(step.timed ? { timestampWrites: pair } : {});
        pass.setPipeline(/** @type {GPUComputePipeline} */ (pipelines.get(step)));
        for (const [set, group] of groups.get(step)?.entries() ?? []) pass.setBindGroup(set, group);
        pass.dispatchWorkgroups(...step.workgroups);
        if (step.timed) {
          endPass();
          timed++;
        }
      }
      if (++recorded === BATCH_COMMANDS) {
        const earlier = device.queue.onSubmittedWorkDone();
        submit();
        await earlier;
      }
    }
    submit();

    await Promise.all([device.queue.onSubmittedWorkDone(), readback.mapAsync(GPUMapMode.READ)]);
    const bytes = readback.getMappedRange();
    const ticks = new BigUint64Array(bytes.slice(readBytes, readBytes + 16 * timedInAll));
    return {
      reads: reads.map(([start, size]) => new Uint8Array(bytes.slice(start, start + size))),
      nanoseconds: Array.from({ length: timedInAll }, (_, at) =>
        Math.max(0, Number(ticks[2 * at + 1] - ticks[2 * at])),
      ),
    };
  }
}
