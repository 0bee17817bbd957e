//! The file, and the options that say how to read it.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use bsse_import::{Encoding, Format, Options, Reader, Spelling};
use bsse_value::{Kind, Settings};
use clap::{Args, ValueEnum};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

#[derive(Args)]
#[group(skip)]
#[command(next_help_heading = "The file")]
pub struct Arguments {
    /// CSV, TSV, JSON Lines or mbox, plain or gzipped; a Maildir; or - for standard input
    file: PathBuf,
    /// What it holds [default: by its contents]
    #[arg(long)]
    format: Option<Contents>,
    /// Such as windows-1250 or utf-16le [default: UTF-8, Windows-1252, or by byte-order mark]
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    encoding: Option<&'static Encoding>,
    /// What stands between fields [default: the best fit of , ; | and tab]
    #[arg(long, value_name = "CHAR", value_parser = separator)]
    separator: Option<u8>,
    /// Take " for a character like any other
    #[arg(long)]
    no_quotes: bool,
    /// Let rows leave out their last fields
    #[arg(long)]
    short_rows: bool,
    /// The line that names the columns
    #[arg(long, value_name = "N", conflicts_with = "columns")]
    header_line: Option<u64>,
    /// The columns of a file with no header, or JSON keys that the first lines lack
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    columns: Vec<String>,
    /// Text that stands for NULL, such as NA; may be repeated
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    null: Vec<String>,
    /// How to read 01/02/03
    #[arg(long, value_name = "ORDER")]
    dates: Option<Dates>,
    /// The decimal mark, by which to read 1.234
    #[arg(long, value_name = "MARK")]
    decimal: Option<Decimal>,
    /// The zone of times that name none, such as Europe/Oslo [default: UTC]
    #[arg(long, value_name = "ZONE", value_parser = time_zone)]
    time_zone: Option<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Contents {
    Csv,
    Tsv,
    Jsonl,
    Mbox,
}

#[derive(Clone, Copy, ValueEnum)]
enum Dates {
    Dmy,
    Mdy,
    Ymd,
}

#[derive(Clone, Copy, ValueEnum)]
enum Decimal {
    Point,
    Comma,
}

impl Arguments {
    /// The progress is drawn only on a terminal, and is a bar only if the input has a size.
    pub fn open(&self) -> Result<(Reader, ProgressBar)> {
        let progress = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
        let options = self.options();
        let open = || -> Result<Reader> {
            if self.file == Path::new("-") {
                Ok(Reader::new(io::stdin(), &options)?)
            } else if self.file.is_file() {
                let file = File::open(&self.file)?;
                progress.set_length(file.metadata()?.len());
                progress.set_style(ProgressStyle::with_template("{bar:40} {percent:>3}%  {msg}")?);
                Ok(Reader::new(progress.wrap_read(file), &options)?)
            } else {
                Ok(Reader::open(&self.file, &options)?)
            }
        };
        let reader = open().with_context(|| format!("cannot read {}", self.file.display()))?;
        progress.enable_steady_tick(Duration::from_millis(200));
        Ok((reader, progress))
    }

    fn options(&self) -> Options {
        Options {
            format: self.format.map(|format| match format {
                Contents::Csv | Contents::Tsv => Format::Delimited,
                Contents::Jsonl => Format::JsonLines,
                Contents::Mbox => Format::Mail,
            }),
            encoding: self.encoding,
            separator: self.separator.or((self.format == Some(Contents::Tsv)).then_some(b'\t')),
            no_quotes: self.no_quotes,
            short_rows: self.short_rows,
            header_line: self.header_line,
            columns: self.columns.clone(),
            nulls: self.null.clone(),
            dates: self.dates.map(|order| match order {
                Dates::Dmy => Spelling::Dmy,
                Dates::Mdy => Spelling::Mdy,
                Dates::Ymd => Spelling::Ymd,
            }),
            numbers: self.decimal.map(|mark| match mark {
                Decimal::Point => Spelling::Point,
                Decimal::Comma => Spelling::Comma,
            }),
            time_zone: self.time_zone.clone(),
        }
    }
}

fn encoding(name: &str) -> Result<&'static Encoding> {
    Encoding::for_label_no_replacement(name.as_bytes()).context("no encoding has that name")
}

fn separator(text: &str) -> Result<u8> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => anyhow::bail!("give one ASCII character, or tab"),
    }
}

fn time_zone(name: &str) -> Result<String> {
    let mut settings = Settings::default();
    settings.set("TimeZone", name)?;
    Kind::Timestamptz.parse("2000-01-01", &settings).ok().context("no time zone has that name")?;
    Ok(name.into())
}
