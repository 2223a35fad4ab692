// What the page's scripts share: the answers of openapi.yaml, as far as they use them.

declare const topojson: typeof import("topojson-client");

type Row = Record<string, unknown>;
type BBox = [west: number, south: number, east: number, north: number];

interface View {
  name: string;
  answers: string[];
  problem?: string;
  columns?: string[];
  lat?: string;
  lon?: string;
  group?: string;
  age?: string;
}

interface Answer {
  rows: Row[];
  count: number;
  partial: boolean;
  error?: string;
  next_cursor?: string;
  warnings?: string[];
  explain?: { elapsed_ms: number; rows_read: number; partitions_read: number; bbox?: BBox; cells?: { bbox: BBox }[] };
}

interface ViewReport {
  name: string;
  lag_seconds: number;
  backlog_bytes: number;
  gaps: unknown[] | null;
  error?: string;
}

interface DaemonReport {
  state: string;
  cause?: string;
  log: { problem?: string };
  views: ViewReport[] | null;
}

interface Answers {
  views: { views: View[]; tile_url?: string };
  groups: { groups: string[] };
  latest: Answer;
  box: Answer;
  status: { nodes: { address: string; live: boolean; report: DaemonReport | null }[] };
}

/** A tab of the page. */
interface Tool {
  /** The id of its panel. */
  name: string;
  /** The kind of query that it asks. */
  kind: string;
  layer: L.Layer;
  offer(views: View[]): void;
  show(): void;
}
