"""Rules for HIP code, with an action per source and arch. Written by `hipbuild export bazel`.

Commands are the compilers' own, with these marks:
  @BIN@      Bazel's folder for outputs
  @SOURCE@   the source
  @UNIT@     an ID that differs between any two objects of a program
  @OBJECTS@  the objects of a link, a word each
  @OUTPUT@   the file to write
  @AT@       an "@"
"""

HipToolchainInfo = provider("A vendor's compiler.", fields = ["vendor", "version", "tools", "files", "steps"])
HipObjectsInfo = provider("Host objects, and on AMD their unlinked device code by arch.", fields = ["objects", "bitcode"])

_AMD_TRIPLES = {"amdgcnspirv": "spirv64-amd-amdhsa"}

def _triple(arch):
    return _AMD_TRIPLES.get(arch, "amdgcn-amd-amdhsa")

def _quote(word):
    return "'" + word.replace("'", "'\\''") + "'"

def _expand(ctx, command, output, source = None, objects = []):
    marks = {"AT": "@", "BIN": ctx.bin_dir.path, "OUTPUT": output}
    if source:
        marks["SOURCE"] = source.path
        marks["UNIT"] = "unit%x%x" % (hash(ctx.label.name) & 0xffffffff, hash(source.short_path) & 0xffffffff)
    words = []
    for word in command:
        if word == "@OBJECTS@":
            words.extend([f.path for f in objects])
        else:
            words.append("".join([marks[part] if i % 2 else part for i, part in enumerate(word.split("@"))]))
    return words

def _run(ctx, mnemonic, subject, inputs, outputs, commands):
    toolchain = ctx.attr.toolchain[HipToolchainInfo]
    ctx.actions.run_shell(
        mnemonic = mnemonic,
        progress_message = "%s %s" % (mnemonic, subject),
        inputs = inputs + toolchain.files,
        outputs = outputs,
        command = " &&\n".join([" ".join([_quote(word) for word in command]) for command in commands]),
        # Bazel does not hash programs outside the workspace, so their version stands in.
        env = {"HIP_TOOLCHAIN_VERSION": toolchain.version},
        use_default_shell_env = True,
    )

def _scratch(ctx, name):
    return "_hip/%s/%s" % (ctx.label.name, name.replace(":", "_"))

def _toolchain_impl(ctx):
    return [HipToolchainInfo(
        vendor = ctx.attr.vendor,
        version = ctx.attr.version,
        tools = ctx.attr.tools,
        files = ctx.files.support,
        steps = ctx.file._steps,
    )]

hip_toolchain = rule(
    doc = "Names a vendor's tools, which must lie at these paths wherever actions run.",
    implementation = _toolchain_impl,
    attrs = {
        "support": attr.label_list(allow_files = True, doc = "Headers that every compile may read."),
        "tools": attr.string_dict(mandatory = True),
        "vendor": attr.string(mandatory = True, values = ["amd", "nvidia"]),
        "version": attr.string(mandatory = True),
        "_steps": attr.label(default = ":nvcc_steps.sh", allow_single_file = True),
    },
)

_TOOLCHAIN = {"toolchain": attr.label(mandatory = True, providers = [HipToolchainInfo])}

def _package(tools, output, images):
    return [tools["packager"], "-o", output] + [
        "--image=file=%s,triple=%s,arch=%s,kind=hip" % (f.path, _triple(arch), arch)
        for arch, f in images
    ]

def _split_clang(ctx, source, name, inputs, output):
    """Compiles for each arch, then for the host, which embeds the results."""
    tools = ctx.attr.toolchain[HipToolchainInfo].tools
    quiet = ["-Wno-unused-command-line-argument"]
    images = {}
    for arch, flags in ctx.attr.archs.items():
        image = ctx.actions.declare_file(_scratch(ctx, "%s.%s" % (name, arch)))
        command = _expand(ctx, ctx.attr.command + flags, image.path, source)
        device_only = ["--cuda-device-only", "--no-gpu-bundle-output"]
        _run(ctx, "HipDeviceCompile", "%s for %s" % (source.short_path, arch), inputs, [image], [command + device_only + quiet])
        images[arch] = image

    packed = output.path + ".device"
    if ctx.attr.rdc:
        pack, embed = _package(tools, packed, images.items()), ["-Xclang", "-fembed-offload-object=" + packed]
    else:
        ids = ["host-x86_64-unknown-linux-gnu"] + ["hipv4-%s--%s" % (_triple(arch), arch) for arch in images]
        pack = [tools["bundler"], "-type=o", "-bundle-align=4096", "-targets=" + ",".join(ids), "-output=" + packed, "-input=/dev/null"]
        pack += ["-input=" + f.path for f in images.values()] + (["-compress"] if "--offload-compress" in ctx.attr.command else [])
        embed = ["-Xclang", "-fcuda-include-gpubinary", "-Xclang", packed]
    all_archs = ["--offload-arch=" + arch for arch in images]
    host = _expand(ctx, ctx.attr.command, output.path, source) + all_archs + ["--cuda-host-only"] + embed + quiet
    _run(ctx, "HipHostCompile", source.short_path, inputs + images.values(), [output], [pack, host])
    return images if ctx.attr.rdc else {}

def _split_nvcc(ctx, kind, subject, name, inputs, command, output):
    """Runs the jobs of one nvcc command as a first action, one per arch, and a last one."""
    script = ctx.attr.toolchain[HipToolchainInfo].steps

    def step(mnemonic, part, flags, earlier, result):
        words = ["bash", script.path, part, result.path] + [f.path for f in earlier] + ["--"] + _expand(ctx, flags, output.path) + ["--"] + command
        _run(ctx, mnemonic, "%s (%s)" % (subject, part), inputs + earlier + [script], [result], [words])
        return result

    first = []
    if kind == "Compile":
        first.append(step("HipPreprocess", "first", [], [], ctx.actions.declare_file(_scratch(ctx, name + ".first.tar"))))
    parts = [
        step("HipDevice" + kind, arch, flags, first, ctx.actions.declare_file(_scratch(ctx, "%s.%s.tar" % (name, arch))))
        for arch, flags in ctx.attr.archs.items()
    ]
    step("HipHostCompile", "last", [], first + parts, output)

def _objects_impl(ctx):
    objects, bitcode = [], {}
    for source in ctx.files.srcs:
        name = "%s-%x" % (source.basename.replace(",", "_"), hash(source.short_path) & 0xffffffff)
        inputs = [source] + ctx.files.hdrs
        output = ctx.actions.declare_file(_scratch(ctx, name + ".o"))
        command = _expand(ctx, ctx.attr.command, output.path, source)
        if not ctx.attr.archs:
            _run(ctx, "HipCompile", source.short_path, inputs, [output], [command])
        elif ctx.attr.toolchain[HipToolchainInfo].vendor == "nvidia":
            _split_nvcc(ctx, "Compile", source.short_path, name, inputs, command, output)
        else:
            for arch, image in _split_clang(ctx, source, name, inputs, output).items():
                bitcode.setdefault(arch, []).append(image)
        objects.append(output)
    return [DefaultInfo(files = depset(objects)), HipObjectsInfo(objects = objects, bitcode = bitcode)]

hip_objects = rule(
    doc = "Compiles sources that share their flags.",
    implementation = _objects_impl,
    attrs = _TOOLCHAIN | {
        "archs": attr.string_list_dict(doc = "Each arch's own flags. If empty, the command runs whole."),
        "command": attr.string_list(mandatory = True),
        "hdrs": attr.label_list(allow_files = True, doc = "All other files that the compiles read."),
        "rdc": attr.bool(),
        "srcs": attr.label_list(allow_files = True),
    },
)

def _gather(targets):
    objects, bitcode = [], {}
    for target in [t for t in targets if HipObjectsInfo in t]:
        objects.extend(target[HipObjectsInfo].objects)
        for arch, images in target[HipObjectsInfo].bitcode.items():
            bitcode.setdefault(arch, []).extend(images)
    return HipObjectsInfo(objects = objects, bitcode = bitcode)

def _static_library_impl(ctx):
    parts, output = _gather(ctx.attr.objects), ctx.outputs.out
    archiver = ctx.attr.toolchain[HipToolchainInfo].tools["archiver"]
    _run(ctx, "HipArchive", output.short_path, parts.objects, [output], [[archiver, "qcsD", output.path] + [f.path for f in parts.objects]])
    return [DefaultInfo(files = depset([output])), HipObjectsInfo(objects = [], bitcode = parts.bitcode)]

hip_static_library = rule(
    doc = "Archives objects.",
    implementation = _static_library_impl,
    attrs = _TOOLCHAIN | {
        "objects": attr.label_list(providers = [HipObjectsInfo]),
        "out": attr.output(mandatory = True),
    },
)

def _link_amd_arch(ctx, arch, bitcode):
    """Has the driver link one arch's code into an otherwise empty library, and takes it out again."""
    tools = ctx.attr.toolchain[HipToolchainInfo].tools
    image = ctx.actions.declare_file(_scratch(ctx, arch + ".co"))
    base = image.path
    _run(ctx, "HipDeviceLink", "%s for %s" % (ctx.outputs.out.short_path, arch), bitcode, [image], [
        _package(tools, base + ".pack", [(arch, f) for f in bitcode]),
        _expand(ctx, ctx.attr.device_link[:1], base) + ["-c", "-x", "c", "/dev/null", "-Xclang", "-fembed-offload-object=" + base + ".pack", "-o", base + ".o"],
        _expand(ctx, ctx.attr.device_link + ctx.attr.archs[arch], base + ".so") + [base + ".o"],
        [tools["objcopy"], "-O", "binary", "--only-section=.hip_fatbin", base + ".so", base + ".bundle"],
        [tools["bundler"], "-type=o", "-unbundle", "-targets=hip-%s--%s" % (_triple(arch), arch), "-input=" + base + ".bundle", "-output=" + base],
    ])
    return image

def _link(ctx):
    output, objects = ctx.outputs.out, _gather(ctx.attr.objects).objects
    inputs, images = objects + ctx.files.deps, []
    if ctx.attr.device_link and ctx.attr.toolchain[HipToolchainInfo].vendor == "nvidia":
        linked = ctx.actions.declare_file(_scratch(ctx, "device_link.o"))
        command = _expand(ctx, ctx.attr.device_link, linked.path, objects = objects)
        if ctx.attr.archs:
            _split_nvcc(ctx, "Link", output.short_path, "device_link", inputs, command, linked)
        else:
            _run(ctx, "HipDeviceLink", output.short_path, inputs, [linked], [command])
        objects, inputs = objects + [linked], inputs + [linked]
    elif ctx.attr.device_link:
        images = [_link_amd_arch(ctx, arch, code) for arch, code in _gather(ctx.attr.objects + ctx.attr.deps).bitcode.items()]
    command = _expand(ctx, ctx.attr.command, output.path, objects = objects) + ["-Wl,--override-image=hip=" + f.path for f in images]
    _run(ctx, "HipLink", output.short_path, inputs + images, [output], [command])
    return output

def _binary_impl(ctx):
    output = _link(ctx)
    runfiles = ctx.runfiles(ctx.files.data + [f for f in ctx.files.deps if ".so" in f.basename])
    return [DefaultInfo(files = depset([output]), executable = output, runfiles = runfiles)]

def _shared_library_impl(ctx):
    return [DefaultInfo(files = depset([_link(ctx)]))]

def _sealed_object_impl(ctx):
    output = _link(ctx)
    return [DefaultInfo(files = depset([output])), HipObjectsInfo(objects = [output], bitcode = {})]

_LINK = _TOOLCHAIN | {
    "archs": attr.string_list_dict(doc = "Each arch's own flags for device_link."),
    "command": attr.string_list(mandatory = True),
    "data": attr.label_list(allow_files = True, doc = "Files that the program reads."),
    "deps": attr.label_list(allow_files = True, doc = "The libraries and other files that the commands name."),
    "device_link": attr.string_list(doc = "Links device code, in an action per arch."),
    "objects": attr.label_list(providers = [HipObjectsInfo]),
    "out": attr.output(mandatory = True),
}

hip_binary = rule(doc = "Links a program.", implementation = _binary_impl, attrs = _LINK, executable = True)
hip_test = rule(doc = "Links a program that is a test.", implementation = _binary_impl, attrs = _LINK, test = True)
hip_shared_library = rule(doc = "Links a shared library.", implementation = _shared_library_impl, attrs = _LINK)
hip_sealed_object = rule(doc = "Merges objects, and links their device code.", implementation = _sealed_object_impl, attrs = _LINK)

def _code_object_impl(ctx):
    source, output = ctx.file.src, ctx.outputs.out
    _run(ctx, "HipCodeObject", source.short_path, [source] + ctx.files.hdrs, [output], [_expand(ctx, ctx.attr.command, output.path, source)])

hip_code_object = rule(
    doc = "Compiles one source to a file for hipModuleLoad.",
    implementation = _code_object_impl,
    attrs = _TOOLCHAIN | {
        "command": attr.string_list(mandatory = True),
        "hdrs": attr.label_list(allow_files = True),
        "out": attr.output(mandatory = True),
        "src": attr.label(mandatory = True, allow_single_file = True),
    },
)

def _generate_impl(ctx):
    # Sources and outputs of other rules meet in one tree, as the command expects.
    lines = ["set -e", "top=$PWD", "tree=$(mktemp -d)", "trap 'rm -rf \"$tree\"' EXIT", "cd \"$tree\""]
    folders = [f.short_path.rpartition("/")[0] for f in ctx.files.srcs + ctx.outputs.outs]
    lines.append("mkdir -p " + " ".join([_quote(d) for d in folders + [ctx.attr.folder]]))
    lines += ["cp -L \"$top\"/%s %s" % (_quote(f.path), _quote(f.short_path)) for f in ctx.files.srcs]
    lines.append("(cd %s && %s)" % (_quote(ctx.attr.folder), " ".join([_quote(word) for word in ctx.attr.command])))
    lines += ["cp %s \"$top\"/%s" % (_quote(f.short_path), _quote(f.path)) for f in ctx.outputs.outs]
    ctx.actions.run_shell(
        mnemonic = "HipGenerate",
        inputs = ctx.files.srcs,
        outputs = ctx.outputs.outs,
        command = "\n".join(lines),
        use_default_shell_env = True,
    )

hip_generate = rule(
    doc = "Runs a project's own command.",
    implementation = _generate_impl,
    attrs = {
        "command": attr.string_list(mandatory = True),
        "folder": attr.string(mandatory = True, doc = "Where the command runs."),
        "outs": attr.output_list(mandatory = True),
        "srcs": attr.label_list(allow_files = True),
    },
)
