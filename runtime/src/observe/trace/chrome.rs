//! Drawing a trace as the `traceEvents` of the Chrome JSON format: a process for each rank, and its tracks as threads.

use std::collections::BTreeMap;
use std::fmt::{self, Arguments, Display};
use std::io::{self, Write};

use rustc_hash::FxHashMap;

use super::model::{ActorKind, Ending, Message, Name, Trace};

/// Slices on one track must nest, so those that overlap take further tracks. Past these limits they become instants.
const MAX_LANES: usize = 32;
const MAX_DEPTH: usize = 16;
/// The points in the curve of a rail's throughput.
const CURVE_POINTS: u64 = 500;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Track {
    Spans(usize),
    Operations(usize),
    Messages,
    Marks,
    Actor(ActorKind, u32),
}

/// Writes the array of events.
pub(super) fn draw(trace: &Trace, out: &mut impl Write) -> io::Result<()> {
    let names = trace.names.iter().map(quote).collect();
    let mut canvas = Canvas { trace, out, names, threads: FxHashMap::default(), separator: "" };
    canvas.out.write_all(b"[")?;
    canvas.ranks()?;
    canvas.spans()?;
    canvas.operations()?;
    canvas.arrows()?;
    canvas.marks()?;
    canvas.deliveries()?;
    canvas.throughput()?;
    canvas.out.write_all(b"\n]")
}

struct Canvas<'a, W> {
    trace: &'a Trace,
    out: &'a mut W,
    /// The trace's names as JSON strings.
    names: std::rc::Rc<[String]>,
    threads: FxHashMap<(u32, Track), usize>,
    separator: &'static str,
}

impl<W: Write> Canvas<'_, W> {
    /// Perfetto keeps process 0 for the kernel, so a rank's process is the next number.
    fn event(&mut self, rank: u32, fields: Arguments<'_>) -> io::Result<()> {
        let separator = std::mem::replace(&mut self.separator, ",");
        write!(self.out, "{separator}\n{{\"pid\":{},{fields}}}", rank + 1)
    }

    fn on_track(&mut self, rank: u32, track: Track, time: u64, fields: Arguments<'_>) -> io::Result<()> {
        // A thread with the number of a process would be taken for its main thread.
        let next = self.trace.size as usize + 1 + self.threads.len();
        let thread = *self.threads.entry((rank, track)).or_insert(next);
        if thread == next {
            let name = quote(&self.title(rank, track));
            self.event(rank, format_args!(r#""tid":{thread},"ph":"M","name":"thread_name","args":{{"name":{name}}}"#))?;
        }
        self.event(rank, format_args!(r#""tid":{thread},"ts":{},{fields}"#, Micros(time)))
    }

    fn title(&self, rank: u32, track: Track) -> String {
        match track {
            Track::Spans(_) => "spans".into(),
            Track::Operations(_) => "operations".into(),
            Track::Messages => "messages".into(),
            Track::Marks => "marks".into(),
            Track::Actor(kind, id) => self.trace.actor(rank, kind, id),
        }
    }

    fn ranks(&mut self) -> io::Result<()> {
        for it in &self.trace.ranks {
            let (rank, name) = (it.rank, quote(&format!("rank {} on {}", it.rank, it.host)));
            self.event(rank, format_args!(r#""ph":"M","name":"process_name","args":{{"name":{name}}}"#))?;
            self.event(rank, format_args!(r#""ph":"M","name":"process_sort_index","args":{{"sort_index":{rank}}}"#))?;
        }
        Ok(())
    }

    fn slice(&mut self, place: Place, track: fn(usize) -> Track, fields: Arguments<'_>) -> io::Result<()> {
        let Place { rank, start, end, lane } = place;
        let (track, length) = (track(lane.unwrap_or(MAX_LANES)), Micros(end - start));
        match lane {
            Some(_) => self.on_track(rank, track, start, format_args!(r#""ph":"X","dur":{length},{fields}"#)),
            None => self.on_track(rank, track, start, format_args!(r#""ph":"i",{fields}"#)),
        }
    }

    fn spans(&mut self) -> io::Result<()> {
        let (names, mut lanes) = (self.names.clone(), Lanes::default());
        for it in &self.trace.spans {
            let (name, line, fields) = (&names[it.name as usize], &names[it.line as usize], quote(&it.fields));
            let fields = format_args!(r#""name":{name},"args":{{"line":{line},"fields":{fields}}}"#);
            self.slice(lanes.place(it.rank, it.start, it.end), Track::Spans, fields)?;
        }
        Ok(())
    }

    fn operations(&mut self) -> io::Result<()> {
        let (names, mut lanes) = (self.names.clone(), Lanes::default());
        for it in &self.trace.operations {
            let (name, line) = (&names[it.name as usize], &names[it.line as usize]);
            let message = self.trace.message(it.message);
            let (peer, id) = (Field("peer", it.peer), Field("message", message.map(Id)));
            let (tag, bytes) =
                (Field("tag", message.and_then(|it| it.tag)), Field("bytes", message.map(|it| it.bytes)));
            let ending = Field("ending", (it.ending != Ending::Done).then(|| quote(&it.ending)));
            let fields = format_args!(r#""name":{name},"args":{{"line":{line}{peer}{id}{tag}{bytes}{ending}}}"#);
            self.slice(lanes.place(it.rank, it.start, it.end), Track::Operations, fields)?;
        }
        Ok(())
    }

    /// A viewer points an arrow at the start of a slice, and a receive may start before its send. So each end of an
    /// arrow has a slice of its own, one nanosecond long.
    fn arrows(&mut self) -> io::Result<()> {
        let trace = self.trace;
        for (id, it) in trace.messages.iter().enumerate() {
            let (send, receive) = (trace.operation(it.send), trace.operation(it.receive));
            let (Some(send), Some(end)) = (send, receive.map(|receive| receive.end).or(it.arrived)) else { continue };
            let ends = [
                (it.source, send.start, "to", it.destination, r#""s""#),
                (it.destination, end, "from", it.source, r#""f","bp":"e""#),
            ];
            for (rank, time, way, peer, phase) in ends {
                let slice = format_args!(r#""ph":"X","dur":0.001,"name":"{way} {peer}""#);
                self.on_track(rank, Track::Messages, time, slice)?;
                let arrow = format_args!(r#""ph":{phase},"cat":"flow","name":"message","id":{id}"#);
                self.on_track(rank, Track::Messages, time, arrow)?;
            }
        }
        Ok(())
    }

    fn marks(&mut self) -> io::Result<()> {
        let (trace, names) = (self.trace, self.names.clone());
        for it in &trace.ranks {
            let (events, deliveries) = (it.dropped_events, it.dropped_deliveries);
            if events > 0 || deliveries > 0 {
                let args = format_args!(r#""args":{{"events":{events},"deliveries":{deliveries}}}"#);
                self.on_track(it.rank, Track::Marks, it.start, format_args!(r#""ph":"i","name":"dropped",{args}"#))?;
            }
            if !it.finished {
                self.on_track(it.rank, Track::Marks, it.end, format_args!(r#""ph":"i","name":"failed or killed""#))?;
            }
        }
        for it in &trace.marks {
            let (peer, rail) = (Field("peer", it.peer), Field("rail", it.rail.map(|rail| &names[rail as usize])));
            let (id, lasted) = (Field("message", trace.message(it.message).map(Id)), Micros(it.lasted));
            let args = format_args!(r#""args":{{"lasted_us":{lasted}{peer}{rail}{id}}}"#);
            self.on_track(it.rank, Track::Marks, it.time, format_args!(r#""ph":"i","name":"{}",{args}"#, it.kind))?;
        }
        Ok(())
    }

    fn deliveries(&mut self) -> io::Result<()> {
        let (trace, names) = (self.trace, self.names.clone());
        for it in &trace.deliveries {
            let (name, id) = (&names[it.kind as usize], Field("message", trace.message(it.message).map(Id)));
            let args = format_args!(r#""args":{{"from":"{}","from_id":{}{id}}}"#, it.from, it.from_id);
            let track = Track::Actor(it.to, it.to_id);
            self.on_track(it.rank, track, it.time, format_args!(r#""ph":"i","name":{name},{args}"#))?;
        }
        Ok(())
    }

    fn throughput(&mut self) -> io::Result<()> {
        let step = (self.trace.duration() / CURVE_POINTS).max(super::TRAFFIC_INTERVAL);
        let mut points = BTreeMap::<(u32, Name, u64), f64>::new();
        for it in &self.trace.traffic {
            *points.entry((it.rank, it.rail, it.time / step)).or_default() += it.bytes as f64;
            points.entry((it.rank, it.rail, it.time / step + 1)).or_default();
        }
        for ((rank, rail, index), bytes) in points {
            let (name, time, rate) = (quote(self.trace.name(rail)), Micros(index * step), bytes * 1e3 / step as f64);
            self.event(rank, format_args!(r#""ts":{time},"ph":"C","name":{name},"args":{{"MB/s":{rate:.3}}}"#))?;
        }
        Ok(())
    }
}

struct Place {
    rank: u32,
    start: u64,
    end: u64,
    lane: Option<usize>,
}

/// For each of one rank's lanes, the ends of the slices that are open.
#[derive(Default)]
struct Lanes {
    rank: u32,
    open: [Vec<u64>; MAX_LANES],
}

impl Lanes {
    /// Takes slices sorted by rank and start.
    fn place(&mut self, rank: u32, start: u64, end: u64) -> Place {
        if self.rank != rank {
            *self = Self { rank, ..Self::default() };
        }
        let lane = self.open.iter_mut().position(|open| {
            while open.pop_if(|outer| *outer <= start).is_some() {}
            let fits = open.len() < MAX_DEPTH && open.last().is_none_or(|&outer| end <= outer);
            open.extend(fits.then_some(end));
            fits
        });
        Place { rank, start, end, lane }
    }
}

fn quote(value: &(impl serde::Serialize + ?Sized)) -> String {
    serde_json::to_string(value).expect("text is valid JSON")
}

/// Nanoseconds, shown exactly in the format's unit.
struct Micros(u64);

impl Display for Micros {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

/// A further member of an object, or nothing.
struct Field<T>(&'static str, Option<T>);

impl<T: Display> Display for Field<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.1.iter().try_for_each(|value| write!(f, r#","{}":{value}"#, self.0))
    }
}

struct Id<'a>(&'a Message);

impl Display for Id<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, r#""{}>{}#{}""#, self.0.source, self.0.destination, self.0.number)
    }
}
