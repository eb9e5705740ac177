//! `--device`, and `info`.

use std::str::FromStr;

use ferrokern::{Device, ErrorKind};

use crate::{Failure, Result, note};

#[derive(Clone, Copy)]
pub enum DeviceChoice {
    Auto,
    Gpu(usize),
    Simulator,
}

impl FromStr for DeviceChoice {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        match text {
            "auto" | "" => Some(Self::Auto),
            "gpu" => Some(Self::Gpu(0)),
            "sim" => Some(Self::Simulator),
            _ => text.strip_prefix("gpu:").and_then(|index| index.parse().ok()).map(Self::Gpu),
        }
        .ok_or("expected auto, gpu, gpu:N or sim")
    }
}

impl DeviceChoice {
    pub fn open(self) -> Result<Device> {
        match self {
            Self::Simulator => Ok(Device::simulator()),
            Self::Gpu(index) => Device::open(index),
            Self::Auto => Device::open(0).or_else(|error| match error.kind() {
                ErrorKind::NoDriver | ErrorKind::NoDevice => {
                    note(format_args!("No GPU: {error}. Using the CPU simulator."));
                    Ok(Device::simulator())
                }
                _ => Err(error),
            }),
        }
        .map_err(Failure::Open)
    }
}

pub fn describe(device: &Device) -> String {
    let info = device.info();
    let version = |(major, minor)| format!("{major}.{minor}");
    let name = if info.is_simulator {
        "simulator (kernels run on the CPU; no GPU is used)"
    } else {
        &info.name
    };
    let rows = [
        ("ferrokern", Some(env!("CARGO_PKG_VERSION").to_owned())),
        ("device", Some(name.to_owned())),
        ("compute capability", Some(version(info.compute_capability))),
        ("multiprocessors", Some(info.multiprocessors.to_string())),
        ("memory", info.memory_bytes.map(|bytes| format!("{} MiB", bytes >> 20))),
        ("driver's CUDA version", info.cuda_version.map(version)),
        ("kernels", Some(ferrokern::internals::variants(device).len().to_string())),
    ];
    let lines: Vec<_> = rows
        .into_iter()
        .filter_map(|(label, value)| Some(format!("{label:<23}{}", value?)))
        .collect();
    lines.join("\n")
}
