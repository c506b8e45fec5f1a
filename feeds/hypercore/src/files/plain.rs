//! A file's plain bytes, however it is compressed.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
    path::Path,
};

use lz4_flex::frame::FrameDecoder;

pub(super) type Plain = Box<dyn Read + Send>;

/// How a file is stored, by its first bytes and never its name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Compression {
    None,
    Lz4,
    Gzip,
    Zstd,
}

impl Compression {
    pub(super) fn of(path: &Path) -> io::Result<Self> {
        let mut start = Vec::new();
        File::open(path)?.take(4).read_to_end(&mut start)?;
        let refuse = |what| Err(io::Error::new(io::ErrorKind::InvalidInput, what));
        match *start {
            [0x04, 0x22, 0x4D, 0x18] => Ok(Self::Lz4),
            [0x1F, 0x8B, ..] => Ok(Self::Gzip),
            [0x28, 0xB5, 0x2F, 0xFD] => Ok(Self::Zstd),
            [0x02, 0x21, 0x4C, 0x18] => refuse("it is legacy LZ4: unpack it with `lz4 -d`"),
            [b'P', b'K', 3, 4] | [0xFD, b'7', b'z', b'X'] | [b'B', b'Z', b'h', _] => {
                refuse("it is a zip, xz or bzip2 archive: unpack it first")
            }
            _ => Ok(Self::None),
        }
    }
}

/// The plain bytes from `offset` on.
pub(super) fn open(path: &Path, offset: u64) -> io::Result<Plain> {
    let mut file = File::open(path)?;
    let mut plain: Plain = match Compression::of(path)? {
        Compression::None => {
            return file.seek(SeekFrom::Start(offset)).map(|_| Box::new(file) as _);
        }
        Compression::Lz4 => {
            let inner = BufReader::new(file);
            let decoder = FrameDecoder::new(EofTracker { inner, ran_out: false });
            Box::new(Lz4Frames { decoder, has_ended: false })
        }
        Compression::Gzip => Box::new(flate2::read::MultiGzDecoder::new(file)),
        Compression::Zstd => Box::new(zstd::Decoder::new(file)?),
    };
    io::copy(&mut plain.by_ref().take(offset), &mut io::sink())?;
    Ok(plain)
}

/// The decoder alone stops at the end of a frame, and takes a cut between blocks for such an end.
struct Lz4Frames {
    decoder: FrameDecoder<EofTracker>,
    has_ended: bool,
}

impl Read for Lz4Frames {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while !self.has_ended && !out.is_empty() {
            let read = self.decoder.read(out);
            let file = self.decoder.get_mut();
            if file.ran_out {
                return Err(io::Error::other("its LZ4 frame is cut short"));
            }
            let len = read.map_err(|error| io::Error::other(format!("damaged LZ4: {error}")))?;
            if len > 0 {
                return Ok(len);
            }
            self.has_ended = file.inner.fill_buf()?.is_empty();
        }
        Ok(0)
    }
}

struct EofTracker {
    inner: BufReader<File>,
    ran_out: bool,
}

impl Read for EofTracker {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let len = self.inner.read(out)?;
        self.ran_out |= len == 0 && !out.is_empty();
        Ok(len)
    }
}
