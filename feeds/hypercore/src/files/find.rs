//! Finds a node's files, and what their paths and first bytes say about them.

use std::{
    fs,
    io::{self, Read},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use memchr::memmem;
use walkdir::{DirEntry, WalkDir};

use super::{
    DEFAULT_MAX_LINE_BYTES, NodeFile, NodeFiles,
    plain::{self, Compression},
};
use crate::{
    Mode, Stream,
    error::{Error, Result},
};

/// A node's other outputs, which are large.
const SIBLINGS: [&str; 6] = [
    "replica_cmds",
    "periodic_abci_states",
    "node_trades",
    "misc_events",
    "node_twap_statuses",
    "hip3_oracle_updates",
];
/// A key that only one stream's events have.
const MARKS: [(Stream, &str); 3] = [
    (Stream::RawBookDiffs, "\"raw_book_diff\""),
    (Stream::OrderStatuses, "\"limitPx\""),
    (Stream::Fills, "\"crossed\""),
];
/// More than an hour of blocks without events.
const SNIFFED_BYTES: u64 = 8 << 20;
/// The longest that a copy is taken to stall.
const COPY_PAUSE: Duration = Duration::from_mins(1);
const NEEDS_BLOCKS: &str = "a node writes UTF-8 lines with \"block_number\" and \"events\" under \
                            --batch-by-block or --stream-with-block-info";

/// A file in a node's layout: `<stream><suffix>/hourly/<YYYYMMDD>/<H>`.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Hourly {
    folder: PathBuf,
    day: String,
    hour: u8,
    /// After the hour, so that a plain file sorts before its compressed copy.
    path: PathBuf,
    stream: Stream,
    mode: Mode,
}

impl Hourly {
    fn parse(path: &Path) -> Option<Self> {
        let name = |up| path.ancestors().nth(up)?.file_name()?.to_str();
        let hour = plain_name(name(0)?).parse().ok().filter(|hour| *hour < 24)?;
        let day = name(1).filter(|it| it.len() == 8 && it.bytes().all(|it| it.is_ascii_digit()))?;
        if name(2)? != "hourly" {
            return None;
        }
        let output = name(3)?.strip_prefix("node_")?;
        let (table, mode) = (output.strip_suffix("_by_block").zip(Some(Mode::ByBlock)))
            .or(output.strip_suffix("_streaming").zip(Some(Mode::Streaming)))?;
        let stream = Stream::ALL.into_iter().find(|stream| stream.table().name() == table)?;
        let folder = path.ancestors().nth(3)?.to_owned();
        Some(Self { folder, day: day.to_owned(), hour, path: path.to_owned(), stream, mode })
    }

    fn into_file(self, is_over: bool) -> NodeFile {
        let output = self.folder.file_name().unwrap_or_default().to_string_lossy();
        NodeFile {
            name: format!("{output}/hourly/{}/{}", self.day, self.hour),
            is_sealed: is_over || is_compressed(&self.path),
            path: self.path,
            stream: self.stream,
            mode: self.mode,
            series: Some(self.folder),
            max_line_bytes: DEFAULT_MAX_LINE_BYTES,
        }
    }
}

pub(super) fn under(given: &Path) -> Result<NodeFiles> {
    let usage =
        |why: &dyn ToString| Error::Usage(format!("{}: {}", given.display(), why.to_string()));
    let root = resolve(given).map_err(|error| usage(&error))?;
    let mut hourly = Vec::new();
    let mut others = Vec::new();
    let mut passed_over = Vec::new();
    let mut unreadable = Vec::new();
    let walk = WalkDir::new(&root).follow_links(true).sort_by_file_name();
    for entry in walk.into_iter().filter_entry(is_wanted) {
        match entry {
            Ok(entry) if entry.file_type().is_file() => match Hourly::parse(entry.path()) {
                Some(file) => hourly.push(file),
                None => others.push(entry.into_path()),
            },
            Ok(_) => {}
            Err(error) => match error.path().filter(|path| may_hide_output(path)) {
                Some(path) => unreadable.push((path.to_owned(), error.to_string())),
                None => passed_over.push(error.to_string()),
            },
        }
    }
    let has_layout = !hourly.is_empty();
    let mut files = in_order(hourly);
    for path in others {
        let outside = || Err(refuse("it is not <stream><suffix>/hourly/<day>/<hour>".into()));
        match if has_layout { outside() } else { standalone_file(&path) } {
            Ok(file) => files.push(file),
            Err(why) if path == root && why.kind() == io::ErrorKind::InvalidInput => {
                return Err(usage(&why));
            }
            Err(why) if path == root => return Err(Error::unreadable(given)(why)),
            Err(why) if why.kind() == io::ErrorKind::InvalidInput => {
                passed_over.push(format!("{}: {why}", path.display()));
            }
            Err(why) => unreadable.push((path, why.to_string())),
        }
    }
    if files.is_empty() && !root.is_dir() {
        return Err(usage(&"it is neither a file nor a folder: save a pipe's output first"));
    }
    let root = given.to_owned();
    let max_line_bytes = DEFAULT_MAX_LINE_BYTES;
    Ok(NodeFiles { root, files, passed_over, unreadable, max_line_bytes })
}

/// Whether a path that cannot be walked may hold node output. One that is gone was just pruned.
fn may_hide_output(path: &Path) -> bool {
    let is_gone = path.symlink_metadata().is_err_and(|it| it.kind() == io::ErrorKind::NotFound);
    !is_gone && path.iter().any(|part| part.to_string_lossy().starts_with("node_"))
}

fn refuse(why: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, why)
}

/// An absolute path, so that its folders show the layout. A link keeps its own name.
fn resolve(given: &Path) -> io::Result<PathBuf> {
    fs::metadata(given)?;
    if given.components().any(|part| part == std::path::Component::ParentDir) {
        given.canonicalize()
    } else {
        std::path::absolute(given)
    }
}

fn is_wanted(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    entry.depth() == 0 || !(name.starts_with('.') || SIBLINGS.iter().any(|it| name.starts_with(it)))
}

fn in_order(mut hours: Vec<Hourly>) -> Vec<NodeFile> {
    hours.sort();
    hours.dedup_by(|a, b| (&a.folder, &a.day, a.hour) == (&b.folder, &b.day, b.hour));
    let mut files = Vec::new();
    // No marker closes a file: it is over once the node has written to a later one.
    let mut later: Option<(PathBuf, SystemTime)> = None;
    for hour in hours.into_iter().rev() {
        let is_over = later.as_ref().is_some_and(|(folder, written_at)| {
            *folder == hour.folder && !is_being_copied(&hour.path, *written_at).unwrap_or(false)
        });
        let written = fs::metadata(&hour.path).ok().filter(|file| file.len() > 0);
        if let Some(written_at) = written.and_then(|file| file.modified().ok()) {
            later = Some((hour.folder.clone(), written_at));
        }
        files.push(hour.into_file(is_over));
    }
    files.reverse();
    files
}

/// A node writes hours in order, and a copy need not. Such a file ends in mid-line, and was
/// written after a later hour was, a moment ago.
fn is_being_copied(path: &Path, later_written_at: SystemTime) -> io::Result<bool> {
    let metadata = fs::metadata(path)?;
    let written_at = metadata.modified()?;
    if written_at <= later_written_at || written_at.elapsed().is_ok_and(|age| age > COPY_PAUSE) {
        return Ok(false);
    }
    let mut last = [0];
    fs::File::open(path)?.read_at(&mut last, metadata.len().saturating_sub(1))?;
    Ok(last != *b"\n")
}

fn plain_name(name: &str) -> &str {
    [".lz4", ".gz", ".zst"].iter().find_map(|end| name.strip_suffix(end)).unwrap_or(name)
}

fn is_compressed(path: &Path) -> bool {
    Compression::of(path).is_ok_and(|compression| compression != Compression::None)
}

/// A file outside the layout, known by its content or else by its path.
fn standalone_file(path: &Path) -> io::Result<NodeFile> {
    let mut start = Vec::new();
    plain::open(path, 0)?.take(SNIFFED_BYTES).read_to_end(&mut start)?;
    let find = |key: &str| memmem::find(&start, key.as_bytes());
    if start.trim_ascii().is_empty() {
        return Err(refuse("it is empty".into()));
    }
    if find("}\r{").is_some() {
        return Err(refuse("its lines end in CR alone: convert them with `tr '\\r' '\\n'`".into()));
    }
    let mut lines = start.split(|byte| *byte == b'\n');
    let has_both = |line| ["\"block_number\"", "\"events\""].iter().all(|key| has(line, key));
    if !lines.any(has_both) {
        return Err(refuse(format!("it is not node output with blocks: {NEEDS_BLOCKS}")));
    }
    let marked = MARKS.iter().filter_map(|(stream, key)| Some((find(key)?, *stream))).min();
    let named = || {
        let mut names = path.iter().rev().map(|part| part.to_string_lossy());
        names.find_map(|name| Stream::ALL.into_iter().find(|it| name.contains(it.table().name())))
    };
    let stream = marked.map(|(_, stream)| stream).or_else(named).ok_or_else(|| {
        refuse("it shows no diff, status or fill: put its table's name in its own".into())
    })?;
    Ok(NodeFile {
        path: path.to_owned(),
        name: plain_name(&path.file_name().unwrap_or_default().to_string_lossy()).to_owned(),
        stream,
        mode: Mode::Streaming,
        is_sealed: is_compressed(path),
        series: None,
        max_line_bytes: DEFAULT_MAX_LINE_BYTES,
    })
}

fn has(line: &[u8], key: &str) -> bool {
    memmem::find(line, key.as_bytes()).is_some()
}

pub(super) fn nothing_in(folder: &Path, passed_over: &[String]) -> Error {
    let example =
        passed_over.first().map(|why| format!(" (passed over {why})")).unwrap_or_default();
    Error::Usage(format!(
        "{} holds no node output such as node_fills_by_block/hourly/20260505/17{example}",
        folder.display()
    ))
}
