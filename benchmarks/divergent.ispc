// Four of the applications of `liangyi bench apps`, as one would write them for speed in ISPC.

typedef float<3> vec3;

static inline float dot(vec3 a, vec3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
static inline vec3 normalized(vec3 v) { return v * rsqrt(dot(v, v)); }
static inline vec3 vec(float x, float y, float z) {
  vec3 v = {x, y, z};
  return v;
}

export void julia(uniform float pixels[], uniform int side) {
  const uniform float cx = -0.8f, cy = 0.15296844f;
  for (uniform int i = 0; i < side; ++i) {
    foreach (j = 0 ... side) {
      float x = ((float)i / side - 0.5f) * 3, y = ((float)j / side - 0.5f) * 3;
      int steps;
      for (steps = 0; steps < 100; ++steps) {
        if (x * x + y * y >= 400) break;
        const float next = x * x - y * y + cx;
        unmasked {
          y = 2 * x * y + cy;
          x = next;
        }
      }
      pixels[i * side + j] = 1 - steps * 0.01f;
    }
  }
}

static inline float distance(vec3 p) {
  const vec3 to_ball = p - vec(-0.7f, 0, 0);
  const vec3 q = vec(abs(p.x - 0.8f), abs(p.y + 0.1f), abs(p.z - 0.2f)) - 0.45f;
  const vec3 outside = vec(max(q.x, 0.0f), max(q.y, 0.0f), max(q.z, 0.0f));
  const float box = sqrt(dot(outside, outside)) + min(max(max(q.x, q.y), q.z), 0.0f) - 0.05f;
  return min(min(sqrt(dot(to_ball, to_ball)) - 0.6f, box), p.y + 0.6f);
}

export void sphere_tracer(uniform float pixels[], uniform int side) {
  for (uniform int i = 0; i < side; ++i) {
    foreach (j = 0 ... side) {
      const vec3 ray = normalized(vec((float)i / side - 0.5f, (float)j / side - 0.65f, 1));
      float travelled = 0, shade = 0;
      for (int step = 0; step < 100; ++step) {
        const vec3 p = vec(0, 0.5f, -3) + travelled * ray;
        const float gap = distance(p);
        if (gap < 1e-3f) {
          shade = max((distance(p + vec(0.005f, 0.007f, -0.005f)) - gap) * 100, 0.1f);
          break;
        }
        travelled += gap;
        if (travelled > 20) break;
      }
      pixels[i * side + j] = shade;
    }
  }
}

export void sin_exp_chain(uniform float y[], uniform int count, const uniform float x[]) {
  foreach (i = 0 ... count) {
    const float start = x[i];
    float v = start;
    for (uniform int pass = 0; pass < 8; ++pass) v = sin(v + start) * exp(-v);
    y[i] = v;
  }
}

struct Sphere {
  float x, y, z, radius, red, green, blue, material;
};
enum Material { kDiffuse, kMirror, kGlass };

static inline vec3 bounce(vec3 ray, vec3 normal, int material, varying RNGState* uniform random) {
  const float along = dot(ray, normal);
  vec3 result = ray - 2 * along * normal;
  if (material == kDiffuse) {
    const float z = 2 * frandom(random) - 1;
    const float radius = sqrt(1 - z * z);
    float sine, cosine;
    sincos(2 * PI * frandom(random), &sine, &cosine);
    result = normalized(normal + 0.999f * vec(radius * cosine, radius * sine, z));
  } else if (material == kGlass) {
    const float ratio = along < 0 ? 1 / 1.5f : 1.5f, cosine = abs(along);
    const float under = 1 - ratio * ratio * (1 - cosine * cosine), grazing = 1 - cosine;
    const float mirrored = 0.04f + 0.96f * grazing * grazing * grazing * grazing * grazing;
    if (under >= 0 && frandom(random) > mirrored) {
      const vec3 facing = normal * (along < 0 ? 1.0f : -1.0f);
      result = normalized(ratio * ray + (ratio * cosine - sqrt(under)) * facing);
    }
  }
  return result;
}

export void path_tracer(uniform float image[], uniform int side, const uniform Sphere spheres[],
                        uniform int count, uniform int samples) {
  RNGState random;
  seed_rng(&random, 12345 + 7919 * programIndex);
  for (uniform int i = 0; i < side; ++i) {
    foreach (j = 0 ... side) {
      vec3 total = 0;
      for (uniform int sample = 0; sample < samples; ++sample) {
        vec3 origin = vec(0, 0.3f, -3), carried = 1;
        vec3 ray = normalized(
            vec((i + frandom(&random)) / side - 0.5f, (j + frandom(&random)) / side - 0.6f, 1));
        for (int depth = 0; depth < 10; ++depth) {
          float best = 1e9f;
          int which = -1;
          for (uniform int k = 0; k < count; ++k) {
            const vec3 away = origin - vec(spheres[k].x, spheres[k].y, spheres[k].z);
            const float along = dot(away, ray);
            const float inside =
                along * along - dot(away, away) + spheres[k].radius * spheres[k].radius;
            if (inside > 0) {
              const float root = sqrt(inside);
              const float near = -along - root;
              const float t = near < 1e-3f ? root - along : near;
              if (and(1e-3f < t, t < best)) {
                best = t;
                which = k;
              }
            }
          }
          if (which < 0) {
            const float height = ray.y * 0.5f + 0.5f;
            total += carried * vec(1 - 0.5f * height, 1 - 0.3f * height, 1);
            break;
          }
          const Sphere hit = spheres[which];
          origin += best * ray;
          const vec3 normal = normalized(origin - vec(hit.x, hit.y, hit.z));
          ray = bounce(ray, normal, (int)hit.material, &random);
          carried *= vec(hit.red, hit.green, hit.blue);
        }
      }
      for (uniform int c = 0; c < 3; ++c) image[(i * side + j) * 3 + c] = total[c] / samples;
    }
  }
}
