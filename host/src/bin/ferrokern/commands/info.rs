//! `ferrokern info`.

use ferrokern::Device;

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
        ("kernels", Some(ferrokern::dynamic::raw::variants(device).len().to_string())),
    ];
    let lines: Vec<_> = rows
        .into_iter()
        .filter_map(|(label, value)| Some(format!("{label:<23}{}", value?)))
        .collect();
    lines.join("\n")
}
