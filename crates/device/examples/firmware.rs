//! What a sensor's firmware does with a reading, in fixed buffers.
//!
//! `make firmware-test` links this for a Cortex-M4, which has no operating system. That fails if
//! the crate or anything that it depends on needs `std` or an allocator. On a host, it prints a line
//! for `COPY`:
//!
//! ```sh
//! cargo run --example firmware -- 'hall door open' < device.key
//! ```

#![cfg_attr(target_os = "none", no_std, no_main)]

use core::fmt::Write;

use bsse_device::{DeviceKey, Error, Filter, Reading, Sealed};

const LONGEST_READING: usize = 95;

/// Sends the sealed reading and its filter, with a tab between.
fn report(
    key: &str,
    text: &str,
    random: fn(&mut [u8]),
    radio: &mut dyn Write,
) -> Result<core::fmt::Result, Error> {
    let key: DeviceKey = key.parse()?;
    let (mut value, mut filter) = ([0; Sealed::len_for(LONGEST_READING)], [0; Filter::MAX_LEN]);
    let value = key.seal(Reading::Text(text), random, &mut value)?;
    let filter = key.filter(text, random, &mut filter)?;
    Ok(writeln!(radio, "{value}\t{filter}"))
}

#[cfg(target_os = "none")]
mod board {
    use core::fmt::{self, Write};

    type Report =
        fn(&str, &str, fn(&mut [u8]), &mut dyn Write) -> Result<fmt::Result, super::Error>;

    /// A board's start-up code would call it. This keeps the linker from dropping it.
    #[used]
    static REPORT: Report = super::report;

    #[panic_handler]
    fn halt(_: &core::panic::PanicInfo) -> ! {
        loop {
            core::hint::spin_loop();
        }
    }
}

#[cfg(not(target_os = "none"))]
fn main() -> Result<(), Box<dyn std::error::Error>> {
    use std::{env, fs::File, io, io::Read};

    let random = |bytes: &mut [u8]| {
        let filled = File::open("/dev/urandom").and_then(|mut source| source.read_exact(bytes));
        filled.expect("the system has randomness");
    };
    let text = env::args().nth(1).ok_or("give the reading")?;
    let mut line = String::new();
    report(&io::read_to_string(io::stdin())?, &text, random, &mut line)??;
    print!("{line}");
    Ok(())
}
